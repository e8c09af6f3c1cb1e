; A call whose callbacks, errors and signals are Python's.

; the call, the exception that Python raised, the handler of its sites
%PythonCall = type { %Call, [3 x ptr], ptr }

@three_integers = private constant [4 x i8] c"LLL\00"

declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare void @PyErr_Clear()

; With the GIL held: whether `handler(site, words, count)` raised.
define internal i1 @run_handler(ptr %call, i64 %site, ptr %words, i64 %count) {
  %field = getelementptr %PythonCall, ptr %call, i32 0, i32 2
  %handler = load ptr, ptr %field
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
    ptr %handler, ptr @three_integers, i64 %site, ptr %words, i64 %count)
  call void @Py_DecRef(ptr %result)
  %raised = icmp eq ptr %result, null
  ret i1 %raised
}

; Keep the exception if Python `raised` one, and give up the GIL.
define internal void @leave_python(ptr %call, i1 %raised, i32 %gil) {
start:
  br i1 %raised, label %fail, label %done
fail:
  %first = call i1 @fails_first(ptr %call, i64 2)
  br i1 %first, label %keep, label %forget
keep:
  %kind = getelementptr %PythonCall, ptr %call, i32 0, i32 1
  %value = getelementptr ptr, ptr %kind, i64 1
  %traceback = getelementptr ptr, ptr %kind, i64 2
  call void @PyErr_Fetch(ptr %kind, ptr %value, ptr %traceback)
  br label %done
forget:
  call void @PyErr_Clear()
  br label %done
done:
  call void @PyGILState_Release(i32 %gil)
  ret void
}

define internal i32 @call_python(ptr %call, i64 %site, ptr %words, i64 %count) {
  %gil = call i32 @PyGILState_Ensure()
  %raised = call i1 @run_handler(ptr %call, i64 %site, ptr %words, i64 %count)
  call void @leave_python(ptr %call, i1 %raised, i32 %gil)
  %status = zext i1 %raised to i32
  ret i32 %status
}

define internal void @run_signal_handlers(ptr %call) {
  %gil = call i32 @PyGILState_Ensure()
  %outcome = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %outcome, 0
  call void @leave_python(ptr %call, i1 %raised, i32 %gil)
  ret void
}

define internal void @begin_call(ptr %call, ptr %handler) alwaysinline {
  %thread = call i64 @this_thread()
  %with_call_back = insertvalue %PythonCall zeroinitializer, ptr @call_python, 0, 4
  %with_look = insertvalue %PythonCall %with_call_back, ptr @run_signal_handlers, 0, 5
  %with_thread = insertvalue %PythonCall %with_look, i64 %thread, 0, 6
  %state = insertvalue %PythonCall %with_thread, ptr %handler, 2
  store %PythonCall %state, ptr %call
  ret void
}

; With the GIL held: set Python's exception for a call that has failed.
define internal void @raise(ptr %call) {
start:
  %state = load %PythonCall, ptr %call
  %status = extractvalue %PythonCall %state, 0, 0
  %is_check = icmp eq i64 %status, 1
  br i1 %is_check, label %check, label %python
check:
  %site = extractvalue %PythonCall %state, 0, 1
  %count = extractvalue %PythonCall %state, 0, 2
  %values = getelementptr %Call, ptr %call, i32 0, i32 3
  call i1 @run_handler(ptr %call, i64 %site, ptr %values, i64 %count)
  ret void
python:
  %kind = extractvalue %PythonCall %state, 1, 0
  %value = extractvalue %PythonCall %state, 1, 1
  %traceback = extractvalue %PythonCall %state, 1, 2
  call void @PyErr_Restore(ptr %kind, ptr %value, ptr %traceback)
  ret void
}
