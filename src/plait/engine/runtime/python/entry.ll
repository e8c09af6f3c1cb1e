; The Python builtin behind every compiled function: it checks the arguments, runs the code without
; the GIL, and wraps the results. entry.py fills the tables.

; code, site handler, inputs, outputs, cells, first contents of the cells, the two tables, is brief
%Entry = type { ptr, ptr, i64, i64, i64, ptr, ptr, ptr, i64 }
; rank (-1: trust the ndarray), extents (~k: the value of input k), dtype, weak_type
%Input = type { i64, ptr, ptr, ptr }
; first cell, rank, dtype, the function that frees its block (null: it is preallocated),
; ArrayType (null: leave it an ndarray), weak_type
%Output = type { i64, i64, ptr, ptr, ptr, ptr }
; After the object header: data, rank, extents, strides, base, dtype, flags
%NdArray = type { [$HEADER_BYTES x i8], ptr, i32, ptr, ptr, ptr, ptr, i32 }
; Array, Constant, ndarray, float, int, False, True, None, float64, int64,
; PyArray_NewFromDescr, PyArray_SetBaseObject
%Objects = type { ptr, ptr, ptr, ptr, ptr, ptr, ptr, ptr, ptr, ptr, ptr, ptr }

@plait_objects = global %Objects zeroinitializer

declare ptr @memmove(ptr, ptr, i64)
declare void @Py_IncRef(ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyList_New(i64)
declare ptr @PyList_GetItem(ptr, i64)
declare i32 @PyList_SetItem(ptr, i64, ptr)
declare double @PyFloat_AsDouble(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare ptr @PyType_GenericAlloc(ptr, i64)
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare ptr @PyCapsule_GetContext(ptr)
declare i32 @PyCapsule_SetContext(ptr, ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)

define internal ptr @object(i64 %k) alwaysinline {
  %place = getelementptr ptr, ptr @plait_objects, i64 %k
  %object = load ptr, ptr %place
  ret ptr %object
}

define internal ptr @field(ptr %object, i64 %offset) alwaysinline {
  %place = getelementptr i8, ptr %object, i64 %offset
  %value = load ptr, ptr %place
  ret ptr %value
}

define internal i1 @is_a(ptr %object, i64 %k) alwaysinline {
  %kind = call ptr @field(ptr %object, i64 $KIND_OFFSET)
  %wanted = call ptr @object(i64 %k)
  %same = icmp eq ptr %kind, %wanted
  ret i1 %same
}

define internal ptr @data(ptr %array) alwaysinline {
  %data = call ptr @field(ptr %array, i64 $HEADER_BYTES)
  ret ptr %data
}

; Each unpickled array has a dtype object of its own. One word of that holds its kind, its byte
; order and NumPy's number for it.
define internal i1 @dtypes_agree(ptr %found, ptr %expected) alwaysinline {
  %found_word = call ptr @field(ptr %found, i64 $DTYPE_KIND_OFFSET)
  %expected_word = call ptr @field(ptr %expected, i64 $DTYPE_KIND_OFFSET)
  %same = icmp eq ptr %found_word, %expected_word
  ret i1 %same
}

define internal i1 @extents_agree(ptr %found, ptr %expected, i64 %rank, ptr %cells) {
start:
  br label %next
next:
  %axis = phi i64 [0, %start], [%following, %compare]
  %finished = icmp eq i64 %axis, %rank
  br i1 %finished, label %done, label %look
look:
  %entry = getelementptr i64, ptr %expected, i64 %axis
  %code = load i64, ptr %entry
  %is_input = icmp slt i64 %code, 0
  br i1 %is_input, label %look_up, label %compare
look_up:
  %input = xor i64 %code, -1
  %cell = getelementptr ptr, ptr %cells, i64 %input
  %size = load ptr, ptr %cell
  br label %compare
compare:
  %source = phi ptr [%entry, %look], [%size, %look_up]
  %wanted = load i64, ptr %source
  %place = getelementptr i64, ptr %found, i64 %axis
  %extent = load i64, ptr %place
  %following = add i64 %axis, 1
  %same = icmp eq i64 %extent, %wanted
  br i1 %same, label %next, label %done
done:
  ret i1 %finished
}

; The address of an argument's elements, or null if it is not what the code was compiled for.
define internal ptr @elements(ptr %leaf, ptr %row, ptr %cells, ptr %scratch) {
start:
  %overflow = alloca i32
  %input = load %Input, ptr %row
  %rank = extractvalue %Input %input, 0
  %extents = extractvalue %Input %input, 1
  %dtype = extractvalue %Input %input, 2
  %weak = extractvalue %Input %input, 3
  %false = call ptr @object(i64 5)
  %trusted = icmp slt i64 %rank, 0
  br i1 %trusted, label %accept, label %classify
classify:
  %is_array = call i1 @is_a(ptr %leaf, i64 0)
  %is_constant = call i1 @is_a(ptr %leaf, i64 1)
  %is_wrapped = or i1 %is_array, %is_constant
  br i1 %is_wrapped, label %unwrap, label %bare
unwrap:
  %contents = call ptr @field(ptr %leaf, i64 $CONTENTS_OFFSET)
  %own_weak = call ptr @field(ptr %leaf, i64 $WEAK_TYPE_OFFSET)
  %holds_ndarray = call i1 @is_a(ptr %contents, i64 2)
  br i1 %holds_ndarray, label %compare, label %refuse
bare:
  %is_ndarray = call i1 @is_a(ptr %leaf, i64 2)
  br i1 %is_ndarray, label %compare, label %number
compare:
  %array = phi ptr [%contents, %unwrap], [%leaf, %bare]
  %found_weak = phi ptr [%own_weak, %unwrap], [%false, %bare]
  %rank_field = getelementptr %NdArray, ptr %array, i32 0, i32 2
  %narrow_rank = load i32, ptr %rank_field
  %found_rank = zext i32 %narrow_rank to i64
  %dtype_field = getelementptr %NdArray, ptr %array, i32 0, i32 6
  %found_dtype = load ptr, ptr %dtype_field
  %flags_field = getelementptr %NdArray, ptr %array, i32 0, i32 7
  %flags = load i32, ptr %flags_field
  %layout = and i32 %flags, $DENSE_AND_ALIGNED
  %same_rank = icmp eq i64 %found_rank, %rank
  %same_dtype = call i1 @dtypes_agree(ptr %found_dtype, ptr %dtype)
  %same_weak = icmp eq ptr %found_weak, %weak
  %dense = icmp eq i32 %layout, $DENSE_AND_ALIGNED
  %same_form = and i1 %same_rank, %dense
  %same_kind = and i1 %same_dtype, %same_weak
  %alike = and i1 %same_form, %same_kind
  br i1 %alike, label %compare_extents, label %refuse
compare_extents:
  %extents_field = getelementptr %NdArray, ptr %array, i32 0, i32 3
  %found_extents = load ptr, ptr %extents_field
  %same_extents = call i1 @extents_agree(ptr %found_extents, ptr %extents, i64 %rank, ptr %cells)
  br i1 %same_extents, label %accept, label %refuse
accept:
  %accepted = phi ptr [%leaf, %start], [%array, %compare_extents]
  %data = call ptr @data(ptr %accepted)
  ret ptr %data
number:
  %is_scalar = icmp eq i64 %rank, 0
  %is_weak = icmp ne ptr %weak, %false
  %takes_number = and i1 %is_scalar, %is_weak
  br i1 %takes_number, label %try_float, label %refuse
try_float:
  %is_float = call i1 @is_a(ptr %leaf, i64 3)
  %float64 = call ptr @object(i64 8)
  %wants_float = icmp eq ptr %dtype, %float64
  %float_fits = and i1 %is_float, %wants_float
  br i1 %float_fits, label %float, label %try_integer
float:
  %real = call double @PyFloat_AsDouble(ptr %leaf)
  store double %real, ptr %scratch
  ret ptr %scratch
try_integer:
  %is_integer = call i1 @is_a(ptr %leaf, i64 4)
  %int64 = call ptr @object(i64 9)
  %wants_integer = icmp eq ptr %dtype, %int64
  %integer_fits = and i1 %is_integer, %wants_integer
  br i1 %integer_fits, label %integer, label %refuse
integer:
  %whole = call i64 @PyLong_AsLongLongAndOverflow(ptr %leaf, ptr %overflow)
  store i64 %whole, ptr %scratch
  %sign = load i32, ptr %overflow
  %in_range = icmp eq i32 %sign, 0
  %place = select i1 %in_range, ptr %scratch, ptr null
  ret ptr %place
refuse:
  ret ptr null
}

define internal void @set_field(ptr %object, i64 %offset, ptr %value) alwaysinline {
  %place = getelementptr i8, ptr %object, i64 %offset
  store ptr %value, ptr %place
  ret void
}

; The destructor of the capsule that owns a result's block.
define internal void @drop_block(ptr %capsule) {
  %block = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  %release = call ptr @PyCapsule_GetContext(ptr %capsule)
  call void %release(ptr %block)
  ret void
}

; A result, or null. It owns the block in its first cell or, without one, puts its own memory there.
define internal ptr @new_result(ptr %row, ptr %cells) {
start:
  %output = load %Output, ptr %row
  %first = extractvalue %Output %output, 0
  %rank = extractvalue %Output %output, 1
  %dtype = extractvalue %Output %output, 2
  %release = extractvalue %Output %output, 3
  %type = extractvalue %Output %output, 4
  %weak = extractvalue %Output %output, 5
  %cell = getelementptr i64, ptr %cells, i64 %first
  %extents = getelementptr i64, ptr %cell, i64 1
  %block = load ptr, ptr %cell
  %narrow_rank = trunc i64 %rank to i32
  %ndarray = call ptr @object(i64 2)
  %create = call ptr @object(i64 10)
  %is_handed = icmp ne ptr %block, null
  %flags = select i1 %is_handed, i32 $WRITABLE, i32 0
  br i1 %is_handed, label %own, label %create_array
own:
  %capsule = call ptr @PyCapsule_New(ptr %block, ptr null, ptr @drop_block)
  %no_owner = icmp eq ptr %capsule, null
  br i1 %no_owner, label %discard, label %owned
owned:
  call i32 @PyCapsule_SetContext(ptr %capsule, ptr %release)
  br label %create_array
create_array:
  %owner = phi ptr [null, %start], [%capsule, %owned]
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr %create(
    ptr %ndarray, ptr %dtype, i32 %narrow_rank, ptr %extents, ptr null, ptr %block, i32 %flags,
    ptr null)
  %no_array = icmp eq ptr %array, null
  br i1 %no_array, label %disown, label %created
created:
  %data = call ptr @data(ptr %array)
  store ptr %data, ptr %cell
  br i1 %is_handed, label %attach, label %finish
attach:
  %set_base = call ptr @object(i64 11)
  call i32 %set_base(ptr %array, ptr %owner)
  br label %finish
finish:
  %stays_bare = icmp eq ptr %type, null
  br i1 %stays_bare, label %done, label %wrap
wrap:
  %kind = call ptr @object(i64 0)
  %wrapper = call ptr @PyType_GenericAlloc(ptr %kind, i64 0)
  %no_wrapper = icmp eq ptr %wrapper, null
  br i1 %no_wrapper, label %give_up, label %fill
fill:
  call void @Py_IncRef(ptr %type)
  call void @Py_IncRef(ptr %weak)
  call void @set_field(ptr %wrapper, i64 $CONTENTS_OFFSET, ptr %array)
  call void @set_field(ptr %wrapper, i64 $TYPE_OFFSET, ptr %type)
  call void @set_field(ptr %wrapper, i64 $WEAK_TYPE_OFFSET, ptr %weak)
  ret ptr %wrapper
done:
  ret ptr %array
disown:
  call void @Py_DecRef(ptr %owner)
  br label %discard
give_up:
  call void @Py_DecRef(ptr %array)
  br label %discard
discard:
  ret ptr null
}

; Make the results that are, or are not, preallocated; false if one of them failed.
define internal i1 @make_results(ptr %table, i64 %count, i1 %which, ptr %cells, ptr %results) {
start:
  br label %next
next:
  %k = phi i64 [0, %start], [%following, %look], [%following, %make]
  %good = phi i1 [true, %start], [%good, %look], [%still_good, %make]
  %following = add i64 %k, 1
  %more = icmp slt i64 %k, %count
  br i1 %more, label %look, label %done
look:
  %row = getelementptr %Output, ptr %table, i64 %k
  %release_field = getelementptr %Output, ptr %row, i32 0, i32 3
  %release = load ptr, ptr %release_field
  %is_preallocated = icmp eq ptr %release, null
  %is_due = icmp eq i1 %is_preallocated, %which
  br i1 %is_due, label %make, label %next
make:
  %result = call ptr @new_result(ptr %row, ptr %cells)
  call i32 @PyList_SetItem(ptr %results, i64 %k, ptr %result)
  %made = icmp ne ptr %result, null
  %still_good = and i1 %good, %made
  br label %next
done:
  ret i1 %good
}

; `self` is a tuple that starts with an ndarray holding the %Entry. Returns None for other arguments.
define ptr @plait_enter(ptr %self, ptr %leaves) {
start:
  %call = alloca %PythonCall
  %holder = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %description = call ptr @data(ptr %holder)
  %entry = load %Entry, ptr %description
  %code = extractvalue %Entry %entry, 0
  %handler = extractvalue %Entry %entry, 1
  %input_count = extractvalue %Entry %entry, 2
  %output_count = extractvalue %Entry %entry, 3
  %cell_count = extractvalue %Entry %entry, 4
  %template = extractvalue %Entry %entry, 5
  %inputs = extractvalue %Entry %entry, 6
  %outputs = extractvalue %Entry %entry, 7
  %brief = extractvalue %Entry %entry, 8
  %cells = alloca i64, i64 %cell_count
  %numbers = alloca i64, i64 %input_count
  %length = mul i64 %cell_count, 8
  call ptr @memmove(ptr %cells, ptr %template, i64 %length)
  br label %next
next:
  %k = phi i64 [0, %start], [%following, %read]
  %more = icmp slt i64 %k, %input_count
  br i1 %more, label %read, label %prepare
read:
  %leaf = call ptr @PyList_GetItem(ptr %leaves, i64 %k)
  %row = getelementptr %Input, ptr %inputs, i64 %k
  %scratch = getelementptr i64, ptr %numbers, i64 %k
  %elements = call ptr @elements(ptr %leaf, ptr %row, ptr %cells, ptr %scratch)
  %cell = getelementptr i64, ptr %cells, i64 %k
  store ptr %elements, ptr %cell
  %following = add i64 %k, 1
  %differs = icmp eq ptr %elements, null
  br i1 %differs, label %decline, label %next
decline:
  %none = call ptr @object(i64 7)
  call void @Py_IncRef(ptr %none)
  ret ptr %none
prepare:
  %results = call ptr @PyList_New(i64 %output_count)
  %no_list = icmp eq ptr %results, null
  br i1 %no_list, label %give_up, label %allocate
allocate:
  %ready = call i1 @make_results(ptr %outputs, i64 %output_count, i1 1, ptr %cells, ptr %results)
  br i1 %ready, label %begin, label %give_up
begin:
  call void @begin_call(ptr %call, ptr %handler)
  %keeps_gil = icmp ne i64 %brief, 0
  br i1 %keeps_gil, label %run_briefly, label %run
run_briefly:
  %brief_status = call i32 %code(ptr %call, ptr %cells)
  br label %end
run:
  %saved = call ptr @PyEval_SaveThread()
  %long_status = call i32 %code(ptr %call, ptr %cells)
  call void @PyEval_RestoreThread(ptr %saved)
  br label %end
end:
  %status = phi i32 [%brief_status, %run_briefly], [%long_status, %run]
  %succeeded = icmp eq i32 %status, 0
  br i1 %succeeded, label %collect, label %fail
collect:
  %whole = call i1 @make_results(ptr %outputs, i64 %output_count, i1 0, ptr %cells, ptr %results)
  br i1 %whole, label %done, label %give_up
done:
  ret ptr %results
fail:
  call void @raise(ptr %call)
  br label %give_up
give_up:
  call void @Py_DecRef(ptr %results)
  ret ptr null
}
