; The functions that posix.ll describes, on Windows.

declare i32 @GetCurrentThreadId()
declare ptr @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
declare i32 @CloseHandle(ptr)
declare void @InitializeSRWLock(ptr)
declare void @AcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare void @InitializeConditionVariable(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeAllConditionVariable(ptr)
declare i32 @SwitchToThread()
declare i32 @QueryPerformanceCounter(ptr)
declare i32 @QueryPerformanceFrequency(ptr)
declare ptr @VirtualAlloc(ptr, i64, i32, i32)
declare i32 @VirtualProtect(ptr, i64, i32, ptr)
declare i32 @VirtualFree(ptr, i64, i32)
declare i32 @rand_s(ptr)
declare ptr @_i64toa(i64, ptr, i32)
declare ptr @_ui64toa(i64, ptr, i32)
declare ptr @_gcvt(double, i32, ptr)

; --- Threads

define internal i64 @this_thread() alwaysinline {
  %number = call i32 @GetCurrentThreadId()
  %thread = zext i32 %number to i64
  ret i64 %thread
}

define internal void @start_thread(ptr %function, ptr %argument, i64 %stack_bytes) alwaysinline {
  %handle = call ptr @CreateThread(
    ptr null, i64 %stack_bytes, ptr %function, ptr %argument,
    i32 u0x10000, ptr null)  ; STACK_SIZE_PARAM_IS_A_RESERVATION
  call i32 @CloseHandle(ptr %handle)
  ret void
}

define internal void @prepare_waiting(ptr %lock, ptr %condition) alwaysinline {
  call void @InitializeSRWLock(ptr %lock)
  call void @InitializeConditionVariable(ptr %condition)
  ret void
}

define internal void @take_lock(ptr %lock) alwaysinline {
  call void @AcquireSRWLockExclusive(ptr %lock)
  ret void
}

define internal void @leave_lock(ptr %lock) alwaysinline {
  call void @ReleaseSRWLockExclusive(ptr %lock)
  ret void
}

define internal void @wait_for(ptr %condition, ptr %lock) alwaysinline {
  call i32 @SleepConditionVariableSRW(ptr %condition, ptr %lock, i32 -1, i32 0)  ; INFINITE
  ret void
}

define internal void @wake_all(ptr %condition) alwaysinline {
  call void @WakeAllConditionVariable(ptr %condition)
  ret void
}

define internal void @yield_core() alwaysinline {
  call i32 @SwitchToThread()
  ret void
}

; The shortest sleep can last 16 ms.
define internal void @nap() alwaysinline {
  call void @yield_core()
  ret void
}

define internal i64 @nanoseconds() alwaysinline {
  %answer = alloca i64
  call i32 @QueryPerformanceFrequency(ptr %answer)
  %rate = load i64, ptr %answer
  call i32 @QueryPerformanceCounter(ptr %answer)
  %ticks = load i64, ptr %answer
  %seconds = udiv i64 %ticks, %rate
  %ticks_left = urem i64 %ticks, %rate
  %scaled = mul i64 %ticks_left, 1000000000
  %rest = udiv i64 %scaled, %rate
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %rest
  ret i64 %now
}

; --- Whole pages of memory

define internal ptr @map_pages(i64 %length) alwaysinline {
  ; MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE
  %pages = call ptr @VirtualAlloc(ptr null, i64 %length, i32 u0x3000, i32 4)
  ret ptr %pages
}

define internal void @forbid_pages(ptr %pages, i64 %length) alwaysinline {
  %before = alloca i32
  call i32 @VirtualProtect(ptr %pages, i64 %length, i32 1, ptr %before)  ; PAGE_NOACCESS
  ret void
}

define internal void @unmap_pages(ptr %pages, i64 %length) alwaysinline {
  call i32 @VirtualFree(ptr %pages, i64 0, i32 u0x8000)  ; MEM_RELEASE
  ret void
}

; Huge pages take a privilege.
define internal void @prefer_huge_pages(ptr %pages, i64 %length) alwaysinline {
  ret void
}

; --- Randomness, and numbers as text. Microsoft's `snprintf` exists only in its header.

define internal i32 @random_word(ptr %word) alwaysinline {
  %upper = getelementptr i32, ptr %word, i64 1
  %first = call i32 @rand_s(ptr %word)
  %second = call i32 @rand_s(ptr %upper)
  %status = or i32 %first, %second
  ret i32 %status
}

define internal void @write_integer(ptr %text, i64 %number, i1 %is_signed) alwaysinline {
  %write = select i1 %is_signed, ptr @_i64toa, ptr @_ui64toa
  call ptr %write(i64 %number, ptr %text, i32 10)
  ret void
}

define internal void @write_real(ptr %text, double %number, i32 %digits) alwaysinline {
  call ptr @_gcvt(double %number, i32 %digits, ptr %text)
  ret void
}
