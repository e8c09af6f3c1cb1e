; What native code asks of the system. windows.ll defines the same functions.
; All are inlined, so code names only those functions of the C library that it needs.

declare i64 @pthread_self()
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)
declare i32 @madvise(ptr, i64, i32)
declare i32 @getentropy(ptr, i64)
declare i32 @snprintf(ptr, i64, ptr, ...)

; --- Threads. A lock and a condition each take up to 128 bytes.

define internal i64 @this_thread() alwaysinline {
  %thread = call i64 @pthread_self()
  ret i64 %thread
}

; Run `function(argument)` on a new thread, if one can be had.
define internal void @start_thread(ptr %function, ptr %argument, i64 %stack_bytes) alwaysinline {
  %thread = alloca i64
  %attributes = alloca [16 x i64]
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 %stack_bytes)
  call i32 @pthread_create(ptr %thread, ptr %attributes, ptr %function, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  ret void
}

define internal void @prepare_waiting(ptr %lock, ptr %condition) alwaysinline {
  call i32 @pthread_mutex_init(ptr %lock, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  ret void
}

define internal void @take_lock(ptr %lock) alwaysinline {
  call i32 @pthread_mutex_lock(ptr %lock)
  ret void
}

define internal void @leave_lock(ptr %lock) alwaysinline {
  call i32 @pthread_mutex_unlock(ptr %lock)
  ret void
}

define internal void @wait_for(ptr %condition, ptr %lock) alwaysinline {
  call i32 @pthread_cond_wait(ptr %condition, ptr %lock)
  ret void
}

define internal void @wake_all(ptr %condition) alwaysinline {
  call i32 @pthread_cond_broadcast(ptr %condition)
  ret void
}

define internal void @yield_core() alwaysinline {
  call i32 @sched_yield()
  ret void
}

; Give up the core for at most about 0.1 ms.
define internal void @nap() alwaysinline {
  call i32 @usleep(i32 100)
  ret void
}

define internal i64 @nanoseconds() alwaysinline {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 $CLOCK, ptr %time)
  %parts = load [2 x i64], ptr %time
  %seconds = extractvalue [2 x i64] %parts, 0
  %rest = extractvalue [2 x i64] %parts, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %rest
  ret i64 %now
}

; --- Whole pages of memory

; Pages that can be read and written, or null.
define internal ptr @map_pages(i64 %length) alwaysinline {
  %pages = call ptr @mmap(ptr null, i64 %length, i32 3, i32 $PRIVATE_PAGES, i32 -1, i64 0)
  %refused = icmp eq ptr %pages, inttoptr (i64 -1 to ptr)
  %result = select i1 %refused, ptr null, ptr %pages
  ret ptr %result
}

define internal void @forbid_pages(ptr %pages, i64 %length) alwaysinline {
  call i32 @mprotect(ptr %pages, i64 %length, i32 0)
  ret void
}

define internal void @unmap_pages(ptr %pages, i64 %length) alwaysinline {
  call i32 @munmap(ptr %pages, i64 %length)
  ret void
}

; Where the system has no such advice this gives advice 0, which changes nothing.
define internal void @prefer_huge_pages(ptr %pages, i64 %length) alwaysinline {
  call i32 @madvise(ptr %pages, i64 %length, i32 $HUGE_PAGE_ADVICE)
  ret void
}

; --- Randomness, and numbers as text

; Fill 8 bytes. The result is 0 if that worked.
define internal i32 @random_word(ptr %word) alwaysinline {
  %status = call i32 @getentropy(ptr %word, i64 8)
  ret i32 %status
}

@signed_format = private constant [5 x i8] c"%lld\00"
@unsigned_format = private constant [5 x i8] c"%llu\00"
@real_format = private constant [5 x i8] c"%.*g\00"

; This and the next write up to 32 bytes, of which the last is a zero.
define internal void @write_integer(ptr %text, i64 %number, i1 %is_signed) alwaysinline {
  %format = select i1 %is_signed, ptr @signed_format, ptr @unsigned_format
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %text, i64 32, ptr %format, i64 %number)
  ret void
}

define internal void @write_real(ptr %text, double %number, i32 %digits) alwaysinline {
  call i32 (ptr, i64, ptr, ...) @snprintf(
    ptr %text, i64 32, ptr @real_format, i32 %digits, double %number)
  ret void
}
