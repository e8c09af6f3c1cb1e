; The state of a running call, for the parts that look at it.

; status (0: running, 1: a check failed, 2: Python raised), site, number of values, the values,
; the exception, the calling thread, when it last looked for signals, the Python site handler
%Call = type { i64, i64, i64, [4 x i64], [3 x ptr], i64, i64, ptr }

@three_integers = private constant [4 x i8] c"LLL\00"

declare i64 @pthread_self()
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)

define internal i1 @has_failed(ptr %call) alwaysinline {
  %status = load atomic i64, ptr %call monotonic, align 8
  %failed = icmp ne i64 %status, 0
  ret i1 %failed
}

; With the GIL held: whether `handler(site, words, count)` raised.
define internal i1 @run_handler(ptr %call, i64 %site, ptr %words, i64 %count) {
  %field = getelementptr %Call, ptr %call, i32 0, i32 7
  %handler = load ptr, ptr %field
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
    ptr %handler, ptr @three_integers, i64 %site, ptr %words, i64 %count)
  call void @Py_DecRef(ptr %result)
  %raised = icmp eq ptr %result, null
  ret i1 %raised
}
