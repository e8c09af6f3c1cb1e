; The thread pool. It runs one job at a time; whoever finds it busy works alone.
; Each thread has a share of the tasks, so that from job to job a core mostly meets the same data.
; Jobs go through the shares in alternate directions: one starts with what the last left in the cache.
; A thread that has run out takes from the far end of another's share. Idle ones spin, then sleep.

%Job = type { ptr, ptr, ptr }  ; the task's function, the call, the cells
%Share = type [8 x i64]  ; A cache line. Its first word has the first task, and above it the end.

@plait_thread_count = global i64 1
@job = internal global %Job zeroinitializer, align 64
@unclaimed = internal global i64 0, align 64
@backwards = internal global i1 true
@shares = internal global [$MOST_THREADS x %Share] zeroinitializer, align 64
@unfinished = internal global i64 0, align 64
@busy = internal global i32 0, align 64
@workers = internal global i64 0
@sleepers = internal global i64 0
@mutex = internal global [16 x i64] zeroinitializer
@wake = internal global [16 x i64] zeroinitializer

declare i32 @plait_poll(ptr)
declare i64 @plait_nanoseconds()
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)

; For a new process. After a fork the workers are gone, and one may have held a lock.
define void @plait_reset() {
  store i64 0, ptr @unclaimed
  store i32 0, ptr @busy
  store i64 0, ptr @workers
  store i64 0, ptr @sleepers
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  call i32 @pthread_cond_init(ptr @wake, ptr null)
  ret void
}

define internal void @deal(i64 %count, i64 %threads) {
start:
  %was_backwards = load i1, ptr @backwards
  %is_backwards = xor i1 %was_backwards, true
  store i1 %is_backwards, ptr @backwards
  br label %next
next:
  %owner = phi i64 [0, %start], [%following, %next]
  %first = phi i64 [0, %start], [%end, %next]
  %following = add i64 %owner, 1
  %scaled = mul i64 %following, %count
  %end = udiv i64 %scaled, %threads
  %upper = shl i64 %end, 32
  %word = or i64 %upper, %first
  %share = getelementptr %Share, ptr @shares, i64 %owner
  store atomic i64 %word, ptr %share monotonic, align 8
  %more = icmp slt i64 %following, %threads
  br i1 %more, label %next, label %done
done:
  ret void
}

; The number of a task for a thread that has a claim, which ensures that one is left.
define internal i64 @take(i64 %self) {
start:
  %is_backwards = load i1, ptr @backwards
  %threads = load i64, ptr @plait_thread_count
  br label %look
look:
  %owner = phi i64 [%self, %start], [%neighbour, %move_on], [%owner, %race]
  %share = getelementptr %Share, ptr @shares, i64 %owner
  %word = load atomic i64, ptr %share monotonic, align 8
  %first = and i64 %word, 4294967295
  %end = lshr i64 %word, 32
  %is_empty = icmp eq i64 %first, %end
  br i1 %is_empty, label %move_on, label %race
move_on:
  %following = add i64 %owner, 1
  %neighbour = urem i64 %following, %threads
  br label %look
race:
  %is_foreign = icmp ne i64 %owner, %self
  %from_end = xor i1 %is_backwards, %is_foreign
  %change = select i1 %from_end, i64 -4294967296, i64 1
  %rest = add i64 %word, %change
  %outcome = cmpxchg ptr %share, i64 %word, i64 %rest monotonic monotonic
  %won = extractvalue { i64, i1 } %outcome, 1
  br i1 %won, label %done, label %look
done:
  %last = sub i64 %end, 1
  %task = select i1 %from_end, i64 %last, i64 %first
  ret i64 %task
}

; Run one task, if any is left. A claim keeps the job from ending, so its fields stay valid.
define internal i1 @run_next(i64 %self) {
start:
  br label %claim
claim:
  %left = load atomic i64, ptr @unclaimed acquire, align 8
  %none = icmp eq i64 %left, 0
  br i1 %none, label %idle, label %race
race:
  %fewer = sub i64 %left, 1
  %outcome = cmpxchg ptr @unclaimed, i64 %left, i64 %fewer seq_cst seq_cst
  %won = extractvalue { i64, i1 } %outcome, 1
  br i1 %won, label %claimed, label %claim
claimed:
  %task = call i64 @take(i64 %self)
  %job = load %Job, ptr @job
  %function = extractvalue %Job %job, 0
  %call = extractvalue %Job %job, 1
  %cells = extractvalue %Job %job, 2
  %stop = call i32 @plait_poll(ptr %call)
  %goes_on = icmp eq i32 %stop, 0
  br i1 %goes_on, label %run, label %finish
run:
  call i32 %function(ptr %call, ptr %cells, i64 %task)
  br label %finish
finish:
  atomicrmw sub ptr @unfinished, i64 1 seq_cst
  ret i1 true
idle:
  ret i1 false
}

define internal ptr @worker(ptr %number) {
start:
  %self = ptrtoint ptr %number to i64
  br label %work
work:
  %ran = call i1 @run_next(i64 %self)
  br i1 %ran, label %work, label %rest
rest:
  %since = call i64 @plait_nanoseconds()
  br label %spin
spin:
  %left = load atomic i64, ptr @unclaimed acquire, align 8
  %offered = icmp ne i64 %left, 0
  br i1 %offered, label %work, label %yield
yield:
  call i32 @sched_yield()
  %now = call i64 @plait_nanoseconds()
  %idle = sub i64 %now, %since
  %tired = icmp sgt i64 %idle, $SPIN_NANOSECONDS
  br i1 %tired, label %retire, label %spin
retire:
  call i32 @pthread_mutex_lock(ptr @mutex)
  atomicrmw add ptr @sleepers, i64 1 seq_cst
  %pending = load atomic i64, ptr @unclaimed seq_cst, align 8
  %quiet = icmp eq i64 %pending, 0
  br i1 %quiet, label %sleep, label %rise
sleep:
  call i32 @pthread_cond_wait(ptr @wake, ptr @mutex)
  br label %rise
rise:
  atomicrmw sub ptr @sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @mutex)
  br label %work
}

; A thread that cannot be started only leaves more tasks to the others.
define internal void @start_workers() {
start:
  %thread = alloca i64
  br label %count
count:
  %started = load i64, ptr @workers
  %more = add i64 %started, 1
  %wanted = load i64, ptr @plait_thread_count
  %short = icmp slt i64 %more, %wanted
  br i1 %short, label %create, label %done
create:
  %number = inttoptr i64 %more to ptr
  call i32 @pthread_create(ptr %thread, ptr null, ptr @worker, ptr %number)
  store i64 %more, ptr @workers
  br label %count
done:
  ret void
}

define i32 @plait_run_serial(ptr %call, ptr %function, ptr %cells, i64 %count) {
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

define i32 @plait_run_parallel(ptr %call, ptr %function, ptr %cells, i64 %count) {
start:
  %threads = load i64, ptr @plait_thread_count
  %has_threads = icmp sgt i64 %threads, 1
  %beyond_two = sub i64 %count, 2
  %has_tasks = icmp ult i64 %beyond_two, 2147483648  ; A share counts in half a word.
  %shareable = and i1 %has_threads, %has_tasks
  br i1 %shareable, label %enter, label %alone
enter:
  %was_busy = atomicrmw xchg ptr @busy, i32 1 acquire
  %entered = icmp eq i32 %was_busy, 0
  br i1 %entered, label %publish, label %alone
alone:
  %status = call i32 @plait_run_serial(ptr %call, ptr %function, ptr %cells, i64 %count)
  ret i32 %status
publish:
  call void @start_workers()
  %with_function = insertvalue %Job poison, ptr %function, 0
  %with_call = insertvalue %Job %with_function, ptr %call, 1
  %job = insertvalue %Job %with_call, ptr %cells, 2
  store %Job %job, ptr @job
  call void @deal(i64 %count, i64 %threads)
  store i64 %count, ptr @unfinished
  store atomic i64 %count, ptr @unclaimed seq_cst, align 8
  %asleep = load atomic i64, ptr @sleepers seq_cst, align 8
  %all_awake = icmp eq i64 %asleep, 0
  br i1 %all_awake, label %work, label %rouse
rouse:
  call i32 @pthread_mutex_lock(ptr @mutex)
  call i32 @pthread_mutex_unlock(ptr @mutex)
  call i32 @pthread_cond_broadcast(ptr @wake)
  br label %work
work:
  %ran = call i1 @run_next(i64 0)
  br i1 %ran, label %work, label %wait
wait:
  %rounds = phi i64 [0, %work], [%round, %yield], [%round, %nap]
  %left = load atomic i64, ptr @unfinished acquire, align 8
  %over = icmp eq i64 %left, 0
  br i1 %over, label %leave, label %pause
pause:
  call i32 @plait_poll(ptr %call)
  %round = add i64 %rounds, 1
  %long = icmp sgt i64 %round, 5000
  br i1 %long, label %nap, label %yield
yield:
  call i32 @sched_yield()
  br label %wait
nap:
  call i32 @usleep(i32 100)
  br label %wait
leave:
  store atomic i32 0, ptr @busy release, align 4
  %failed = call i1 @has_failed(ptr %call)
  %result = zext i1 %failed to i32
  ret i32 %result
}
