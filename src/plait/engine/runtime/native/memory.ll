; Heap blocks. A block is aligned to 64 bytes, after two words: its capacity and what malloc gave.
; Large freed blocks are kept, newest last, since fresh pages cost more than computing on them.

@kept = internal global [$MOST_KEPT_BLOCKS x ptr] zeroinitializer
@kept_count = internal global i64 0
@kept_bytes = internal global i64 0
@kept_lock = internal global i32 0

declare ptr @malloc(i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare ptr @memmove(ptr, ptr, i64)
declare i64 @llvm.smax.i64(i64, i64)
declare void @plait_fail(ptr, i64, i64, i64, i64, i64, i64)

; After a fork, a thread that is gone may have been changing the list.
define void @plait_reset() {
  store i64 0, ptr @kept_count
  store i64 0, ptr @kept_bytes
  store i32 0, ptr @kept_lock
  ret void
}

define internal i64 @capacity(ptr %block) alwaysinline {
  %field = getelementptr i64, ptr %block, i64 -2
  %capacity = load i64, ptr %field
  ret i64 %capacity
}

define internal ptr @origin(ptr %block) alwaysinline {
  %field = getelementptr i64, ptr %block, i64 -1
  %raw = load ptr, ptr %field
  ret ptr %raw
}

define internal void @label_block(ptr %block, i64 %capacity, ptr %raw) alwaysinline {
  %capacity_field = getelementptr i64, ptr %block, i64 -2
  store i64 %capacity, ptr %capacity_field
  %raw_field = getelementptr i64, ptr %block, i64 -1
  store ptr %raw, ptr %raw_field
  ret void
}

define internal void @give_back(ptr %block) alwaysinline {
  %raw = call ptr @origin(ptr %block)
  call void @free(ptr %raw)
  ret void
}

define internal void @lock_kept() {
start:
  br label %try
try:
  %held = atomicrmw xchg ptr @kept_lock, i32 1 acquire
  %won = icmp eq i32 %held, 0
  br i1 %won, label %done, label %wait
wait:
  call void @yield_core()
  br label %try
done:
  ret void
}

define internal ptr @remove_kept(i64 %position) {
  %place = getelementptr ptr, ptr @kept, i64 %position
  %block = load ptr, ptr %place
  %count = load i64, ptr @kept_count
  %fewer = sub i64 %count, 1
  store i64 %fewer, ptr @kept_count
  %following = sub i64 %fewer, %position
  %length = mul i64 %following, 8
  %next = getelementptr ptr, ptr %place, i64 1
  call ptr @memmove(ptr %place, ptr %next, i64 %length)
  %capacity = call i64 @capacity(ptr %block)
  atomicrmw sub ptr @kept_bytes, i64 %capacity monotonic
  ret ptr %block
}

; The newest kept block that has the size, and less than `slack` more; or null.
define internal ptr @reuse(i64 %size, i64 %slack) {
start:
  call void @lock_kept()
  %count = load i64, ptr @kept_count
  br label %search
search:
  %left = phi i64 [%count, %start], [%position, %look]
  %exhausted = icmp eq i64 %left, 0
  br i1 %exhausted, label %done, label %look
look:
  %position = sub i64 %left, 1
  %place = getelementptr ptr, ptr @kept, i64 %position
  %candidate = load ptr, ptr %place
  %capacity = call i64 @capacity(ptr %candidate)
  %spare = sub i64 %capacity, %size
  %fits = icmp ult i64 %spare, %slack
  br i1 %fits, label %take, label %search
take:
  %taken = call ptr @remove_kept(i64 %position)
  br label %done
done:
  %block = phi ptr [null, %search], [%taken, %take]
  store atomic i32 0, ptr @kept_lock release, align 4
  ret ptr %block
}

define internal ptr @block_in(ptr %raw) alwaysinline {
  %address = ptrtoint ptr %raw to i64
  %past = add i64 %address, 79
  %aligned = and i64 %past, -64
  %block = inttoptr i64 %aligned to ptr
  ret ptr %block
}

; The advice covers all that malloc gave: realloc cannot move a mapping that advice has split.
define internal void @adopt(ptr %block, i64 %size, ptr %raw) {
start:
  call void @label_block(ptr %block, i64 %size, ptr %raw)
  %huge = icmp uge i64 %size, $SMALLEST_IN_HUGE_PAGES
  br i1 %huge, label %advise, label %done
advise:
  %address = ptrtoint ptr %raw to i64
  %page = and i64 %address, -$PAGE_BYTES
  %pages = inttoptr i64 %page to ptr
  %before = sub i64 %address, %page
  %padded = add i64 %size, 88
  %length = add i64 %before, %padded
  call void @prefer_huge_pages(ptr %pages, i64 %length)
  br label %done
done:
  ret void
}

define internal ptr @allocate(i64 %size) {
start:
  br i1 $GUARDED, label %guard, label %measure
guard:
  %guarded = call ptr @allocate_guarded(i64 %size)
  ret ptr %guarded
measure:
  %large = icmp uge i64 %size, $SMALLEST_KEPT
  br i1 %large, label %recycle, label %fresh
recycle:
  %old = call ptr @reuse(i64 %size, i64 %size)
  %found = icmp ne ptr %old, null
  br i1 %found, label %done, label %fresh
fresh:
  %padded = add i64 %size, 80
  %raw = call ptr @malloc(i64 %padded)
  %refused = icmp eq ptr %raw, null
  br i1 %refused, label %done, label %label
label:
  %new = call ptr @block_in(ptr %raw)
  call void @adopt(ptr %new, i64 %size, ptr %raw)
  br label %done
done:
  %block = phi ptr [%old, %recycle], [null, %fresh], [%new, %label]
  ret ptr %block
}

; A larger block with the first `keep` bytes of `old`, which it replaces; or null.
; realloc moves the pages of a large block without holding two copies of them.
define internal ptr @enlarge(ptr %old, i64 %size, i64 %keep) {
start:
  %large = icmp uge i64 %keep, $SMALLEST_KEPT
  %movable = select i1 $GUARDED, i1 false, i1 %large
  br i1 %movable, label %recycle, label %fresh
fresh:
  %allocated = call ptr @allocate(i64 %size)
  %no_memory = icmp eq ptr %allocated, null
  br i1 %no_memory, label %refuse, label %copy
recycle:
  %kept = call ptr @reuse(i64 %size, i64 $MOST_KEPT_BYTES)
  %found = icmp ne ptr %kept, null
  br i1 %found, label %copy, label %move
copy:
  %new = phi ptr [%allocated, %fresh], [%kept, %recycle]
  call ptr @memmove(ptr %new, ptr %old, i64 %keep)
  call void @plait_release(ptr %old)
  ret ptr %new
move:
  %old_raw = call ptr @origin(ptr %old)
  %from = ptrtoint ptr %old_raw to i64
  %to = ptrtoint ptr %old to i64
  %offset = sub i64 %to, %from
  %padded = add i64 %size, 80
  %raw = call ptr @realloc(ptr %old_raw, i64 %padded)
  %refused = icmp eq ptr %raw, null
  br i1 %refused, label %refuse, label %realign
realign:
  %moved = call ptr @block_in(ptr %raw)
  %contents = getelementptr i8, ptr %raw, i64 %offset
  call ptr @memmove(ptr %moved, ptr %contents, i64 %keep)
  call void @adopt(ptr %moved, i64 %size, ptr %raw)
  ret ptr %moved
refuse:
  ret ptr null
}

define void @plait_release(ptr %block) {
start:
  %absent = icmp eq ptr %block, null
  br i1 %absent, label %done, label %choose
choose:
  br i1 $GUARDED, label %unmap, label %measure
unmap:
  call void @release_guarded(ptr %block)
  br label %done
measure:
  %capacity = call i64 @capacity(ptr %block)
  %large = icmp uge i64 %capacity, $SMALLEST_KEPT
  %bearable = icmp ule i64 %capacity, $MOST_KEPT_BYTES
  %keep = and i1 %large, %bearable
  br i1 %keep, label %lock, label %drop
drop:
  call void @give_back(ptr %block)
  br label %done
lock:
  call void @lock_kept()
  br label %make_room
make_room:
  %count = load i64, ptr @kept_count
  %bytes = load i64, ptr @kept_bytes
  %total = add i64 %bytes, %capacity
  %too_many = icmp eq i64 %count, $MOST_KEPT_BLOCKS
  %too_much = icmp ugt i64 %total, $MOST_KEPT_BYTES
  %full = or i1 %too_many, %too_much
  br i1 %full, label %evict, label %append
evict:
  %oldest = call ptr @remove_kept(i64 0)
  call void @give_back(ptr %oldest)
  br label %make_room
append:
  %place = getelementptr ptr, ptr @kept, i64 %count
  store ptr %block, ptr %place
  %more = add i64 %count, 1
  store i64 %more, ptr @kept_count
  store i64 %total, ptr @kept_bytes
  store atomic i32 0, ptr @kept_lock release, align 4
  br label %done
done:
  ret void
}

; Give a slot (block, capacity) more than `size` bytes, or fail at `site` and return null.
define ptr @plait_reserve(ptr %call, i64 %site, ptr %slot, i64 %size, i64 %keep) {
start:
  %old = load ptr, ptr %slot
  %field = getelementptr i64, ptr %slot, i64 1
  %held = load i64, ptr %field
  %suffices = icmp ugt i64 %held, %size
  br i1 %suffices, label %done, label %check
check:
  %invalid = icmp ugt i64 %size, $LARGEST_BLOCK  ; So is a negative size.
  br i1 %invalid, label %refuse, label %try
try:
  %needed = add i64 %size, 1
  %twice_kept = mul i64 %keep, 2
  %wanted = call i64 @llvm.smax.i64(i64 %needed, i64 %twice_kept)
  %new = call ptr @enlarge(ptr %old, i64 %wanted, i64 %keep)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %refuse, label %replace
replace:
  store ptr %new, ptr %slot
  %capacity = call i64 @capacity(ptr %new)
  ; A guard must be right after each array, so a block that does not grow is not used again.
  %is_fixed = icmp eq i64 %keep, 0
  %used_once = and i1 %is_fixed, $GUARDED
  %offered = select i1 %used_once, i64 1, i64 %capacity
  store i64 %offered, ptr %field
  ret ptr %new
refuse:
  call void @plait_fail(ptr %call, i64 %site, i64 1, i64 %size, i64 0, i64 0, i64 0)
  ret ptr null
done:
  ret ptr %old
}

; Move a slot's block, which holds a result of `size` bytes, to `cell`. A result may live long, so
; one that fills little of its block gets a smaller one, if there is memory for that.
define void @plait_hand_over(ptr %slot, i64 %size, ptr %cell) {
start:
  %block = load ptr, ptr %slot
  store ptr %block, ptr %cell
  store [2 x i64] zeroinitializer, ptr %slot
  %capacity = call i64 @capacity(ptr %block)
  %multiple = mul i64 %size, 4
  %allowed = add i64 %multiple, 4096
  %wasteful = icmp sgt i64 %capacity, %allowed
  br i1 %wasteful, label %trim, label %done
trim:
  %needed = add i64 %size, 1
  %smaller = call ptr @allocate(i64 %needed)
  %refused = icmp eq ptr %smaller, null
  br i1 %refused, label %done, label %move
move:
  call ptr @memmove(ptr %smaller, ptr %block, i64 %size)
  call void @plait_release(ptr %block)
  store ptr %smaller, ptr %cell
  br label %done
done:
  ret void
}

define void @plait_release_slots(ptr %slots, i64 %count) {
start:
  br label %next
next:
  %k = phi i64 [0, %start], [%following, %next]
  %slot = getelementptr [2 x i64], ptr %slots, i64 %k
  %block = load ptr, ptr %slot
  call void @plait_release(ptr %block)
  %following = add i64 %k, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %next, label %done
done:
  ret void
}
