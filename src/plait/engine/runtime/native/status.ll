; How a running call fails, calls back, and hears of Ctrl-C. Only its first failure is kept.

declare i32 @clock_gettime(i32, ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Clear()

define void @plait_fail(ptr %call, i64 %site, i64 %count, i64 %a, i64 %b, i64 %c, i64 %d) {
start:
  %race = cmpxchg ptr %call, i64 0, i64 1 seq_cst seq_cst
  %first = extractvalue { i64, i1 } %race, 1
  br i1 %first, label %record, label %done
record:
  %with_site = insertvalue [6 x i64] poison, i64 %site, 0
  %with_count = insertvalue [6 x i64] %with_site, i64 %count, 1
  %with_a = insertvalue [6 x i64] %with_count, i64 %a, 2
  %with_b = insertvalue [6 x i64] %with_a, i64 %b, 3
  %with_c = insertvalue [6 x i64] %with_b, i64 %c, 4
  %report = insertvalue [6 x i64] %with_c, i64 %d, 5
  %fields = getelementptr %Call, ptr %call, i32 0, i32 1
  store [6 x i64] %report, ptr %fields
  br label %done
done:
  ret void
}

define internal void @keep_exception(ptr %call) {
start:
  %race = cmpxchg ptr %call, i64 0, i64 2 seq_cst seq_cst
  %first = extractvalue { i64, i1 } %race, 1
  br i1 %first, label %keep, label %forget
keep:
  %kind = getelementptr %Call, ptr %call, i32 0, i32 4, i32 0
  %value = getelementptr ptr, ptr %kind, i64 1
  %traceback = getelementptr ptr, ptr %kind, i64 2
  call void @PyErr_Fetch(ptr %kind, ptr %value, ptr %traceback)
  ret void
forget:
  call void @PyErr_Clear()
  ret void
}

define i32 @plait_call_back(ptr %call, i64 %site, ptr %words, i64 %count) {
start:
  %gil = call i32 @PyGILState_Ensure()
  %raised = call i1 @run_handler(ptr %call, i64 %site, ptr %words, i64 %count)
  br i1 %raised, label %keep, label %done
keep:
  call void @keep_exception(ptr %call)
  br label %done
done:
  call void @PyGILState_Release(i32 %gil)
  %status = zext i1 %raised to i32
  ret i32 %status
}

define i64 @plait_nanoseconds() {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 $MONOTONIC_CLOCK, ptr %time)
  %parts = load [2 x i64], ptr %time
  %seconds = extractvalue [2 x i64] %parts, 0
  %rest = extractvalue [2 x i64] %parts, 1
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %rest
  ret i64 %now
}

; Nonzero if the call must stop. Now and then, the calling thread runs Python's signal handlers.
define i32 @plait_poll(ptr %call) {
start:
  %caller_field = getelementptr %Call, ptr %call, i32 0, i32 5
  %caller = load i64, ptr %caller_field
  %self = call i64 @pthread_self()
  %is_caller = icmp eq i64 %caller, %self
  br i1 %is_caller, label %clock, label %done
clock:
  %now = call i64 @plait_nanoseconds()
  %last_field = getelementptr %Call, ptr %call, i32 0, i32 6
  %recorded = load i64, ptr %last_field
  %is_first = icmp eq i64 %recorded, 0
  %last = select i1 %is_first, i64 %now, i64 %recorded
  %elapsed = sub i64 %now, %last
  %due = icmp sgt i64 %elapsed, $SIGNAL_NANOSECONDS
  %latest = select i1 %due, i64 %now, i64 %last
  store i64 %latest, ptr %last_field
  br i1 %due, label %signals, label %done
signals:
  %gil = call i32 @PyGILState_Ensure()
  %outcome = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %outcome, 0
  br i1 %raised, label %keep, label %let_go
keep:
  call void @keep_exception(ptr %call)
  br label %let_go
let_go:
  call void @PyGILState_Release(i32 %gil)
  br label %done
done:
  %failed = call i1 @has_failed(ptr %call)
  %status = zext i1 %failed to i32
  ret i32 %status
}
