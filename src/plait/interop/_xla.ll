; The handler through which XLA calls compiled code. The types are those of XLA's ffi/api/c_api.h.

; size, extension, count, kinds, and then the items
%Buffers = type { i64, ptr, i64, ptr, ptr }
%Attributes = type { i64, ptr, i64, ptr, ptr, ptr }
; size, extension, XLA's functions, context, stage, arguments, results, attributes
%Frame = type { i64, ptr, ptr, ptr, i32, %Buffers, %Buffers, %Attributes }
%Buffer = type { i64, ptr, i32, ptr }
%Extension = type { i64, i32, ptr, ptr }
%Version = type { i64, ptr, i32, i32 }
%Api = type { i64, ptr, %Version, ptr, ptr }
%ErrorRequest = type { i64, ptr, ptr, i32 }
; code, site handler, what turns an exception into bytes, cells, their first contents, the cell of
; each result, whether subnormal numbers count
%Program = type { ptr, ptr, ptr, i64, ptr, ptr, i64 }

; A number that tells this process from others, and the `fenv_t` of Python's thread
@plait_process = global i64 0
@environment = internal global [8 x i64] zeroinitializer
@one_object = private constant [4 x i8] c"(O)\00"
@foreign = private constant [47 x i8] c"plait compiled this program in another process\00"

declare ptr @memmove(ptr, ptr, i64)
declare i32 @fegetenv(ptr)
declare i32 @fesetenv(ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare i32 @PyException_SetTraceback(ptr, ptr)
declare ptr @PyBytes_AsString(ptr)

define void @plait_reset() {
  call i32 @fegetenv(ptr @environment)
  ret void
}

define internal ptr @error(ptr %frame, ptr %message) {
  %request = alloca %ErrorRequest
  %filled = insertvalue %ErrorRequest { i64 28, ptr null, ptr null, i32 13 }, ptr %message, 2
  store %ErrorRequest %filled, ptr %request
  %api_field = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %api = load ptr, ptr %api_field
  %create_field = getelementptr %Api, ptr %api, i32 0, i32 4
  %create = load ptr, ptr %create_field
  %error = call ptr %create(ptr %request)
  ret ptr %error
}

define internal ptr @error_of_call(ptr %frame, ptr %call, ptr %describe) {
start:
  %kind = alloca ptr
  %value = alloca ptr
  %traceback = alloca ptr
  %gil = call i32 @PyGILState_Ensure()
  call void @raise(ptr %call)
  call void @PyErr_Fetch(ptr %kind, ptr %value, ptr %traceback)
  call void @PyErr_NormalizeException(ptr %kind, ptr %value, ptr %traceback)
  %exception = load ptr, ptr %value
  %frames = load ptr, ptr %traceback
  call i32 @PyException_SetTraceback(ptr %exception, ptr %frames)
  %bytes = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
    ptr %describe, ptr @one_object, ptr %exception)
  %lacks_text = icmp eq ptr %bytes, null
  br i1 %lacks_text, label %report, label %read
read:
  %text = call ptr @PyBytes_AsString(ptr %bytes)
  br label %report
report:
  %message = phi ptr [@one_object, %start], [%text, %read]
  %error = call ptr @error(ptr %frame, ptr %message)
  call void @PyErr_Clear()
  %class = load ptr, ptr %kind
  call void @Py_DecRef(ptr %class)
  call void @Py_DecRef(ptr %exception)
  call void @Py_DecRef(ptr %frames)
  call void @Py_DecRef(ptr %bytes)
  call void @PyGILState_Release(i32 %gil)
  ret ptr %error
}

; Put the address of buffer k into the cell `places[k]` or, without places, into cell k.
define internal void @pass_buffers(ptr %buffers, ptr %cells, ptr %places) alwaysinline {
start:
  %list = load %Buffers, ptr %buffers
  %count = extractvalue %Buffers %list, 2
  %items = extractvalue %Buffers %list, 4
  %in_order = icmp eq ptr %places, null
  br label %next
next:
  %k = phi i64 [0, %start], [%following, %pass]
  %more = icmp slt i64 %k, %count
  br i1 %more, label %choose, label %done
choose:
  br i1 %in_order, label %pass, label %look_up
look_up:
  %entry = getelementptr i64, ptr %places, i64 %k
  %given = load i64, ptr %entry
  br label %pass
pass:
  %place = phi i64 [%k, %choose], [%given, %look_up]
  %item = getelementptr ptr, ptr %items, i64 %k
  %buffer = load ptr, ptr %item
  %data_field = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
  %data = load ptr, ptr %data_field
  %cell = getelementptr ptr, ptr %cells, i64 %place
  store ptr %data, ptr %cell
  %following = add i64 %k, 1
  br label %next
done:
  ret void
}

define internal ptr @run(ptr %frame, ptr %description) {
start:
  %call = alloca %PythonCall
  %xlas_environment = alloca [8 x i64]
  %program = load %Program, ptr %description
  %code = extractvalue %Program %program, 0
  %handler = extractvalue %Program %program, 1
  %describe = extractvalue %Program %program, 2
  %cell_count = extractvalue %Program %program, 3
  %template = extractvalue %Program %program, 4
  %result_cells = extractvalue %Program %program, 5
  %wants_subnormals = extractvalue %Program %program, 6
  %cells = alloca i64, i64 %cell_count
  %length = mul i64 %cell_count, 8
  call ptr @memmove(ptr %cells, ptr %template, i64 %length)
  %arguments = getelementptr %Frame, ptr %frame, i32 0, i32 5
  call void @pass_buffers(ptr %arguments, ptr %cells, ptr null)
  %results = getelementptr %Frame, ptr %frame, i32 0, i32 6
  call void @pass_buffers(ptr %results, ptr %cells, ptr %result_cells)
  call void @begin_call(ptr %call, ptr %handler)
  ; Signals are for Python's main thread, which XLA may or may not be running on.
  %look = getelementptr %Call, ptr %call, i32 0, i32 5
  store ptr null, ptr %look
  %keeps_subnormals = icmp ne i64 %wants_subnormals, 0
  br i1 %keeps_subnormals, label %as_python, label %as_xla
as_python:
  call i32 @fegetenv(ptr %xlas_environment)
  call i32 @fesetenv(ptr @environment)
  %exact_status = call i32 %code(ptr %call, ptr %cells)
  call i32 @fesetenv(ptr %xlas_environment)
  br label %end
as_xla:
  %flushed_status = call i32 %code(ptr %call, ptr %cells)
  br label %end
end:
  %status = phi i32 [%exact_status, %as_python], [%flushed_status, %as_xla]
  %succeeded = icmp eq i32 %status, 0
  br i1 %succeeded, label %done, label %fail
done:
  ret ptr null
fail:
  %error = call ptr @error_of_call(ptr %frame, ptr %call, ptr %describe)
  ret ptr %error
}

; The one attribute is an array of the process's number and the address of a %Program.
define ptr @plait_xla_handler(ptr %frame) {
start:
  %extension_field = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %extension_field
  %is_extended = icmp ne ptr %extension, null
  br i1 %is_extended, label %classify, label %identify
classify:
  %kind_field = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %kind = load i32, ptr %kind_field
  %asks_for_version = icmp eq i32 %kind, 1
  br i1 %asks_for_version, label %tell_version, label %identify
tell_version:
  %metadata_field = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata_field
  %version = getelementptr i64, ptr %metadata, i64 1
  store %Version { i64 24, ptr null, i32 $MAJOR_VERSION, i32 $MINOR_VERSION }, ptr %version
  ret ptr null
identify:
  %attributes_field = getelementptr %Frame, ptr %frame, i32 0, i32 7, i32 5
  %attributes = load ptr, ptr %attributes_field
  %array = load ptr, ptr %attributes
  %words_field = getelementptr ptr, ptr %array, i64 2
  %words = load ptr, ptr %words_field
  %process = load i64, ptr %words
  %own = load i64, ptr @plait_process
  %is_own = icmp eq i64 %process, %own
  br i1 %is_own, label %accept, label %refuse
accept:
  %address = getelementptr i64, ptr %words, i64 1
  %program = load ptr, ptr %address
  %outcome = call ptr @run(ptr %frame, ptr %program)
  ret ptr %outcome
refuse:
  %error = call ptr @error(ptr %frame, ptr @foreign)
  ret ptr %error
}
