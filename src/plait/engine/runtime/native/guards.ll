; The blocks of PLAIT_GUARD_PAGES=1. Each ends at a page that cannot be touched, and is unmapped when
; it is freed, so that a stray access crashes at once. Its two words are as in memory.ll.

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
  %raw = call ptr @map_pages(i64 %length)
  %refused = icmp eq ptr %raw, null
  br i1 %refused, label %refuse, label %label
label:
  %guard = getelementptr i8, ptr %raw, i64 %span
  call void @forbid_pages(ptr %guard, i64 $PAGE_BYTES)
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
  call void @unmap_pages(ptr %raw, i64 %length)
  ret void
}
