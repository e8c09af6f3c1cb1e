; The thread pool. It runs one job at a time; whoever finds it busy works alone.
; Each thread has a share of the tasks, so that from job to job a core mostly meets the same data.
; Jobs go through the shares in alternate directions: one starts with what the last left in the cache.
; A thread that has run out may take from the far end of another's share. Idle ones spin, then sleep.
;
; Plain loads and stores are ordered by atomic ones, since ARM reorders what x86 does not:
; - The caller writes the job before it deals. A worker reads it only after its `cmpxchg` took a task.
; - A task's results, and its failure, precede its `atomicrmw` on @unfinished. The caller acquires 0.
; - @busy is a lock, which hands the job's fields and @workers from one caller to the next.
; - The caller writes the shares and reads @sleepers, and a tired worker does the reverse. All four are
;   `seq_cst`, so one of the two threads sees the other.

%Job = type { ptr, ptr, ptr }  ; the task's function, the call, the cells
; One word: the first task, from bit 32 the end, and in bit 63 "the owner has begun". It fills a cache
; line, which has 128 bytes on Apple's CPUs.
%Share = type [16 x i64]

@plait_thread_count = global i64 1
; Whether the job's caller flushes subnormal numbers to zero, as XLA's threads do, and its `fenv_t`
@flushes = internal global i1 false
@environment = internal global [8 x i64] zeroinitializer
@subnormal = internal global double 0x1
@job = internal global %Job zeroinitializer, align 128
@backwards = internal global i8 0
@shares = internal global [$MOST_THREADS x %Share] zeroinitializer, align 128
@unfinished = internal global i64 0, align 128
@busy = internal global i32 0, align 128
@workers = internal global i64 0
@sleepers = internal global i64 0
@mutex = internal global [16 x i64] zeroinitializer
@wake = internal global [16 x i64] zeroinitializer

declare i32 @plait_poll(ptr)
declare i64 @plait_nanoseconds()
declare i64 @llvm.smax.i64(i64, i64)
declare i32 @fegetenv(ptr)
declare i32 @fesetenv(ptr)

; For a new process. After a fork the workers are gone, and one may have held a lock.
define void @plait_reset() {
  %threads = load i64, ptr @plait_thread_count
  call void @deal(i64 0, i64 %threads)
  store i32 0, ptr @busy
  store i64 0, ptr @workers
  store i64 0, ptr @sleepers
  call void @prepare_waiting(ptr @mutex, ptr @wake)
  ret void
}

define internal void @deal(i64 %count, i64 %threads) {
start:
  atomicrmw xor ptr @backwards, i8 1 monotonic
  br label %next
next:
  %owner = phi i64 [0, %start], [%following, %next]
  %first = phi i64 [0, %start], [%end, %next]
  %following = add i64 %owner, 1
  %scaled = mul i64 %following, %count
  %spare = sub i64 %threads, 1
  %padded = add i64 %scaled, %spare  ; Rounding up, so that the caller's share is never empty.
  %end = udiv i64 %padded, %threads
  %upper = shl i64 %end, 32
  %word = or i64 %upper, %first
  %share = getelementptr %Share, ptr @shares, i64 %owner
  store atomic i64 %word, ptr %share seq_cst, align 8
  %more = icmp slt i64 %following, %threads
  br i1 %more, label %next, label %done
done:
  ret void
}

define internal i64 @tasks_in(i64 %word) alwaysinline {
  %first = and i64 %word, 4294967295
  %upper = lshr i64 %word, 32
  %end = and i64 %upper, 2147483647
  %count = sub i64 %end, %first
  ret i64 %count
}

define internal i1 @has_tasks(ptr %share) alwaysinline {
  %word = load atomic i64, ptr %share seq_cst, align 8
  %count = call i64 @tasks_in(i64 %word)
  %some = icmp ne i64 %count, 0
  ret i1 %some
}

define internal i1 @is_flushing() alwaysinline {
  %tiny = load volatile double, ptr @subnormal
  %doubled = fadd double %tiny, %tiny
  %bits = bitcast double %doubled to i64
  %is_zero = icmp eq i64 %bits, 0
  ret i1 %is_zero
}

; A value must not depend on the thread that computes it.
define internal void @round_as_caller() alwaysinline {
start:
  %own = call i1 @is_flushing()
  %wanted = load i1, ptr @flushes
  %differs = icmp ne i1 %own, %wanted
  br i1 %differs, label %adopt, label %done
adopt:
  call i32 @fesetenv(ptr @environment)
  br label %done
done:
  ret void
}

; Run one task of a share, if any is left. Until the caller counts it off `unfinished`, the job
; cannot end, and its fields stay valid.
define internal i1 @run_next(ptr %share, i1 %is_foreign) {
start:
  br label %look
look:
  %word = load atomic i64, ptr %share acquire, align 8
  %count = call i64 @tasks_in(i64 %word)
  %is_empty = icmp eq i64 %count, 0
  br i1 %is_empty, label %idle, label %race
race:
  %direction = load atomic i8, ptr @backwards monotonic, align 1
  %is_backwards = trunc i8 %direction to i1
  %from_end = xor i1 %is_backwards, %is_foreign
  %change = select i1 %from_end, i64 -4294967296, i64 1
  %fewer = add i64 %word, %change
  %begun = select i1 %is_foreign, i64 0, i64 -9223372036854775808
  %rest = or i64 %fewer, %begun
  %outcome = cmpxchg ptr %share, i64 %word, i64 %rest seq_cst seq_cst
  %won = extractvalue { i64, i1 } %outcome, 1
  br i1 %won, label %taken, label %look
taken:
  %first = and i64 %word, 4294967295
  %others = sub i64 %count, 1
  %skipped = select i1 %from_end, i64 %others, i64 0
  %task = add i64 %first, %skipped
  %job = load %Job, ptr @job
  %function = extractvalue %Job %job, 0
  %call = extractvalue %Job %job, 1
  %cells = extractvalue %Job %job, 2
  %stop = call i32 @plait_poll(ptr %call)
  %goes_on = icmp eq i32 %stop, 0
  br i1 %goes_on, label %run, label %finish
run:
  call void @round_as_caller()
  call i32 %function(ptr %call, ptr %cells, i64 %task)
  br label %finish
finish:
  ret i1 true
idle:
  ret i1 false
}

; Run a thread's own tasks, and then those of the others. A task's data is in its owner's cache, and
; moving it can take many times longer than the task. So an owner that has begun is left to finish,
; unless the time spent waiting, and the time that its tasks are expected to take, grow too long.
define internal void @work(i64 %self) {
start:
  %own = getelementptr %Share, ptr @shares, i64 %self
  %threads = load i64, ptr @plait_thread_count
  %began = call i64 @plait_nanoseconds()
  br label %next
next:
  %count = phi i64 [0, %start], [%more, %next]
  %ran = call i1 @run_next(ptr %own, i1 false)
  %more = add i64 %count, 1
  br i1 %ran, label %next, label %measure
measure:
  atomicrmw sub ptr @unfinished, i64 %count seq_cst  ; Once, since all cores share this word.
  %ended = call i64 @plait_nanoseconds()
  %spent = sub i64 %ended, %began
  %divisor = call i64 @llvm.smax.i64(i64 %count, i64 1)
  %each = udiv i64 %spent, %divisor
  br label %move_on
move_on:
  %previous = phi i64 [%self, %measure], [%owner, %look]
  %following = add i64 %previous, 1
  %owner = urem i64 %following, %threads
  %share = getelementptr %Share, ptr @shares, i64 %owner
  %is_round = icmp eq i64 %owner, %self
  br i1 %is_round, label %done, label %look
look:
  %word = load atomic i64, ptr %share acquire, align 8
  %left = call i64 @tasks_in(i64 %word)
  %is_empty = icmp eq i64 %left, 0
  br i1 %is_empty, label %move_on, label %check
check:
  %is_new_job = call i1 @has_tasks(ptr %own)
  br i1 %is_new_job, label %done, label %weigh
weigh:
  %now = call i64 @plait_nanoseconds()
  %waited = sub i64 %now, %ended
  %expected = mul i64 %left, %each
  %delay = add i64 %waited, %expected
  %is_brief = icmp slt i64 %delay, $PATIENCE_NANOSECONDS
  %has_begun = icmp slt i64 %word, 0
  %waits = and i1 %has_begun, %is_brief
  br i1 %waits, label %look, label %help
help:
  %helped = call i1 @run_next(ptr %share, i1 true)
  %done_here = zext i1 %helped to i64
  atomicrmw sub ptr @unfinished, i64 %done_here seq_cst
  br label %look
done:
  ret void
}

define internal ptr @worker(ptr %number) {
start:
  %self = ptrtoint ptr %number to i64
  %own = getelementptr %Share, ptr @shares, i64 %self
  br label %rest
work:
  call void @work(i64 %self)
  br label %rest
rest:
  %since = call i64 @plait_nanoseconds()
  br label %spin
spin:
  %offered = call i1 @has_tasks(ptr %own)
  br i1 %offered, label %work, label %yield
yield:
  call void @yield_core()
  %now = call i64 @plait_nanoseconds()
  %idle = sub i64 %now, %since
  %tired = icmp sgt i64 %idle, $SPIN_NANOSECONDS
  br i1 %tired, label %retire, label %spin
retire:
  call void @take_lock(ptr @mutex)
  atomicrmw add ptr @sleepers, i64 1 seq_cst
  %is_needed = call i1 @has_tasks(ptr %own)
  br i1 %is_needed, label %rise, label %sleep
sleep:
  call void @wait_for(ptr @wake, ptr @mutex)
  br label %rise
rise:
  atomicrmw sub ptr @sleepers, i64 1 seq_cst
  call void @leave_lock(ptr @mutex)
  br label %rest
}

; A thread that cannot be started only leaves more tasks to the others.
define internal void @start_workers() {
start:
  br label %count
count:
  %started = load i64, ptr @workers
  %more = add i64 %started, 1
  %wanted = load i64, ptr @plait_thread_count
  %short = icmp slt i64 %more, %wanted
  br i1 %short, label %create, label %done
create:
  %number = inttoptr i64 %more to ptr
  call void @start_thread(ptr @worker, ptr %number, i64 $WORKER_STACK_BYTES)
  store i64 %more, ptr @workers
  br label %count
done:
  ret void
}

define internal i32 @run_alone(ptr %call, ptr %function, ptr %cells, i64 %count) {
start:
  br label %next
next:
  %task = phi i64 [0, %start], [%following, %poll]
  %more = icmp slt i64 %task, %count
  br i1 %more, label %run, label %done
run:
  %status = call i32 %function(ptr %call, ptr %cells, i64 %task)
  %following = add i64 %task, 1
  %failed = icmp ne i32 %status, 0
  %last = icmp eq i64 %following, %count
  %ends = or i1 %failed, %last
  br i1 %ends, label %done, label %poll
poll:
  %stop = call i32 @plait_poll(ptr %call)
  %goes_on = icmp eq i32 %stop, 0
  br i1 %goes_on, label %next, label %done
done:
  %result = phi i32 [0, %next], [%status, %run], [1, %poll]
  ret i32 %result
}

; Run `function(call, cells, task)` for each task below `count`, on this thread if `parallel` is 0.
define i32 @plait_run_tasks(ptr %call, ptr %function, ptr %cells, i64 %count, i64 %parallel) {
start:
  %threads = load i64, ptr @plait_thread_count
  %has_pool = icmp sgt i64 %threads, 1
  %is_wanted = icmp ne i64 %parallel, 0
  %has_threads = and i1 %has_pool, %is_wanted
  %beyond_two = sub i64 %count, 2
  %has_tasks = icmp ult i64 %beyond_two, 2147483646  ; A share counts in 31 bits.
  %shareable = and i1 %has_threads, %has_tasks
  br i1 %shareable, label %enter, label %alone
enter:
  %was_busy = atomicrmw xchg ptr @busy, i32 1 acquire
  %entered = icmp eq i32 %was_busy, 0
  br i1 %entered, label %publish, label %alone
alone:
  %status = call i32 @run_alone(ptr %call, ptr %function, ptr %cells, i64 %count)
  ret i32 %status
publish:
  call void @start_workers()
  %with_function = insertvalue %Job poison, ptr %function, 0
  %with_call = insertvalue %Job %with_function, ptr %call, 1
  %job = insertvalue %Job %with_call, ptr %cells, 2
  store %Job %job, ptr @job
  %flushing = call i1 @is_flushing()
  store i1 %flushing, ptr @flushes
  call i32 @fegetenv(ptr @environment)
  store i64 %count, ptr @unfinished
  call void @deal(i64 %count, i64 %threads)
  %asleep = load atomic i64, ptr @sleepers seq_cst, align 8
  %all_awake = icmp eq i64 %asleep, 0
  br i1 %all_awake, label %work, label %rouse
rouse:
  call void @take_lock(ptr @mutex)
  call void @leave_lock(ptr @mutex)
  call void @wake_all(ptr @wake)
  br label %work
work:
  call void @work(i64 0)
  %since = call i64 @plait_nanoseconds()
  br label %wait
wait:
  %left = load atomic i64, ptr @unfinished acquire, align 8
  %over = icmp eq i64 %left, 0
  br i1 %over, label %leave, label %pause
pause:
  ; On a busy machine, a thread that yields its core gets it back only after milliseconds.
  %now = call i64 @plait_nanoseconds()
  %waited = sub i64 %now, %since
  %is_brief = icmp slt i64 %waited, $SPIN_NANOSECONDS
  br i1 %is_brief, label %wait, label %poll
poll:
  call i32 @plait_poll(ptr %call)
  %is_long = icmp sgt i64 %waited, $NAP_AFTER_NANOSECONDS
  br i1 %is_long, label %nap, label %yield
yield:
  call void @yield_core()
  br label %wait
nap:
  call void @nap()
  br label %wait
leave:
  store atomic i32 0, ptr @busy release, align 4
  %failed = call i1 @has_failed(ptr %call)
  %result = zext i1 %failed to i32
  ret i32 %result
}
