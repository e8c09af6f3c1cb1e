; The blocks of PLAIT_GUARD_PAGES=1. Each ends at a page that cannot be touched, and is unmapped when
; it is freed, so that a stray access crashes at once. Its two words are as in memory.ll.

declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)

; The whole pages that hold a block and its two words.
define internal i64 @guarded_span(i64 %capacity) alwaysinline {
  %padded = add i64 %capacity, 24
  %past = add i64 %padded, $PAGE_BYTES
  %span = and i64 %past, -$PAGE_BYTES
  ret i64 %span
}

define internal ptr @allocate_guarded(i64 %capacity) {
start:
  %span = call i64 @guarded_span(i64 %capacity)
  %length = add i64 %span, $PAGE_BYTES
  %raw = call ptr @mmap(ptr null, i64 %length, i32 $READ_WRITE, i32 $PRIVATE_PAGES, i32 -1, i64 0)
  %address = ptrtoint ptr %raw to i64
  %refused = icmp eq i64 %address, -1
  br i1 %refused, label %refuse, label %label
label:
  %guard = getelementptr i8, ptr %raw, i64 %span
  call i32 @mprotect(ptr %guard, i64 $PAGE_BYTES, i32 0)
  %spare_left_out = sub i64 1, %capacity
  %offset = and i64 %spare_left_out, -8
  %block = getelementptr i8, ptr %guard, i64 %offset
  call void @label_block(ptr %block, i64 %capacity, ptr %raw)
  ret ptr %block
refuse:
  ret ptr null
}

define internal void @release_guarded(ptr %block) {
  %capacity = call i64 @capacity(ptr %block)
  %span = call i64 @guarded_span(i64 %capacity)
  %length = add i64 %span, $PAGE_BYTES
  %raw = call ptr @origin(ptr %block)
  call i32 @munmap(ptr %raw, i64 %length)
  ret void
}
