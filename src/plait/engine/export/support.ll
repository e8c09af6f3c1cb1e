; The runtime of an exported function, which has one thread and no state but its scratch memory.
; That starts with a %Call. After it come the frames or, once the call has failed, the message.

@messages = private constant [$MESSAGE_BYTES x i8] c"$MESSAGES", align 4
@no_message = private constant i8 0

declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare i64 @strlen(ptr)
declare i64 @llvm.smax.i64(i64, i64)
declare ptr @llvm.ptrmask.p0.i64(ptr, i64)

define i64 @plait_exported_scratch_bytes() nounwind {
  ret i64 $SCRATCH_BYTES
}

; --- Memory

define internal ptr @plait_frame(ptr %call, i64 %offset) alwaysinline {
  %past = getelementptr i8, ptr %call, i64 $BEFORE_FRAMES
  %frames = call ptr @llvm.ptrmask.p0.i64(ptr %past, i64 -$ALIGNMENT)
  %frame = getelementptr i8, ptr %frames, i64 %offset
  ret ptr %frame
}

; Put a block of a frame into a slot. Its capacity is even, and that of a heap block is odd.
define internal void @plait_lend(ptr %slots, i64 %number, ptr %block, i64 %capacity) alwaysinline {
  %slot = getelementptr [2 x i64], ptr %slots, i64 %number
  store ptr %block, ptr %slot
  %field = getelementptr i64, ptr %slot, i64 1
  store i64 %capacity, ptr %field
  ret void
}

; As in memory.ll.
define internal ptr @plait_reserve(ptr %call, i64 %site, ptr %slot, i64 %size, i64 %keep) nounwind {
start:
  %old = load ptr, ptr %slot
  %field = getelementptr i64, ptr %slot, i64 1
  %held = load i64, ptr %field
  %suffices = icmp ugt i64 %held, %size
  br i1 %suffices, label %done, label %lack
lack:
  br i1 $USES_HEAP, label %check, label %refuse
check:
  %is_on_heap = trunc i64 %held to i1
  %is_empty = icmp eq i64 %held, 0
  %can_grow = or i1 %is_on_heap, %is_empty
  %is_valid = icmp sge i64 %size, 0
  %may_try = and i1 %can_grow, %is_valid
  br i1 %may_try, label %try, label %refuse
try:
  %needed = add i64 %size, 1
  %twice_kept = mul i64 %keep, 2
  %wanted = call i64 @llvm.smax.i64(i64 %needed, i64 %twice_kept)
  %capacity = or i64 %wanted, 1
  %new = call ptr @realloc(ptr %old, i64 %capacity)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %refuse, label %replace
replace:
  store ptr %new, ptr %slot
  store i64 %capacity, ptr %field
  ret ptr %new
refuse:
  call void @plait_fail(ptr %call, i64 %site, i64 1, i64 %size, i64 0, i64 0, i64 0)
  ret ptr null
done:
  ret ptr %old
}

define internal void @plait_release_slots(ptr %slots, i64 %count) nounwind {
start:
  br i1 $USES_HEAP, label %next, label %done
next:
  %k = phi i64 [0, %start], [%following, %move_on]
  %slot = getelementptr [2 x i64], ptr %slots, i64 %k
  %field = getelementptr i64, ptr %slot, i64 1
  %held = load i64, ptr %field
  %is_on_heap = trunc i64 %held to i1
  br i1 %is_on_heap, label %release, label %move_on
release:
  %block = load ptr, ptr %slot
  call void @free(ptr %block)
  br label %move_on
move_on:
  %following = add i64 %k, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %next, label %done
done:
  ret void
}

define internal void @plait_hand_over(ptr %slot, i64 %size, ptr %cell) alwaysinline {
  %block = load ptr, ptr %slot
  store ptr %block, ptr %cell
  store [2 x i64] zeroinitializer, ptr %slot
  ret void
}

define void @plait_exported_free(ptr %result) nounwind {
start:
  br i1 $USES_HEAP, label %release, label %done
release:
  call void @free(ptr %result)
  br label %done
done:
  ret void
}

; --- Tasks and randomness

define internal i32 @plait_run_tasks(
    ptr %call, ptr %function, ptr %cells, i64 %count, i64 %parallel) alwaysinline {
start:
  br label %next
next:
  %task = phi i64 [0, %start], [%following, %run]
  %more = icmp slt i64 %task, %count
  br i1 %more, label %run, label %done
run:
  %status = call i32 %function(ptr %call, ptr %cells, i64 %task)
  %following = add i64 %task, 1
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %done, label %next
done:
  %result = phi i32 [0, %next], [%status, %run]
  ret i32 %result
}

define internal i32 @plait_random_word(ptr %word) alwaysinline {
  %status = call i32 @random_word(ptr %word)
  ret i32 %status
}

; --- Failed checks

define internal void @plait_fail(
    ptr %call, i64 %site, i64 %count, i64 %a, i64 %b, i64 %c, i64 %d) nounwind {
  %with_site = insertvalue [7 x i64] [i64 1, i64 0, i64 0, i64 0, i64 0, i64 0, i64 0], i64 %site, 1
  %with_a = insertvalue [7 x i64] %with_site, i64 %a, 3
  %with_b = insertvalue [7 x i64] %with_a, i64 %b, 4
  %with_c = insertvalue [7 x i64] %with_b, i64 %c, 5
  %report = insertvalue [7 x i64] %with_c, i64 %d, 6
  store [7 x i64] %report, ptr %call
  ret void
}

; `gap` is the two bytes that messages.py describes. The result is the end of the text.
define internal ptr @write_value(ptr %text, ptr %call, ptr %gap) alwaysinline {
start:
  %position = load i8, ptr %gap
  %kind_field = getelementptr i8, ptr %gap, i64 1
  %kind = load i8, ptr %kind_field
  %place = getelementptr %Call, ptr %call, i32 0, i32 3, i8 %position
  switch i8 %kind, label %integer [i8 2, label %float  i8 3, label %double]
integer:
  %whole = load i64, ptr %place
  %is_signed = icmp eq i8 %kind, 0
  call void @write_integer(ptr %text, i64 %whole, i1 %is_signed)
  br label %done
float:
  %narrow = load float, ptr %place
  %widened = fpext float %narrow to double
  call void @write_real(ptr %text, double %widened, i32 7)
  br label %done
double:
  %wide = load double, ptr %place
  call void @write_real(ptr %text, double %wide, i32 15)
  br label %done
done:
  %length = call i64 @strlen(ptr %text)
  %end = getelementptr i8, ptr %text, i64 %length
  ret ptr %end
}

define ptr @plait_exported_message(ptr %call) nounwind {
start:
  %status = load i64, ptr %call
  %has_failed = icmp eq i64 %status, 1
  br i1 %has_failed, label %find, label %none
none:
  ret ptr @no_message
find:
  %site_field = getelementptr %Call, ptr %call, i32 0, i32 1
  %site = load i64, ptr %site_field
  %entry = getelementptr i32, ptr @messages, i64 %site
  %offset = load i32, ptr %entry
  %template = getelementptr i8, ptr @messages, i32 %offset
  %message = getelementptr %Call, ptr %call, i64 1
  br label %next
next:
  %from = phi ptr [%template, %find], [%after, %copy], [%after_gap, %fill]
  %to = phi ptr [%message, %find], [%further, %copy], [%end, %fill]
  %byte = load i8, ptr %from
  %after = getelementptr i8, ptr %from, i64 1
  %is_gap = icmp eq i8 %byte, -1
  br i1 %is_gap, label %fill, label %copy
fill:
  %end = call ptr @write_value(ptr %to, ptr %call, ptr %after)
  %after_gap = getelementptr i8, ptr %from, i64 3
  br label %next
copy:
  store i8 %byte, ptr %to
  %further = getelementptr i8, ptr %to, i64 1
  %is_last = icmp eq i8 %byte, 0
  br i1 %is_last, label %done, label %next
done:
  ret ptr %message
}
