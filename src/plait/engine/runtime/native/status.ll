; How a running call fails, calls back, learns that it should stop, and asks for time or randomness.

define void @plait_fail(ptr %call, i64 %site, i64 %count, i64 %a, i64 %b, i64 %c, i64 %d) {
start:
  %first = call i1 @fails_first(ptr %call, i64 1)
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

define i32 @plait_call_back(ptr %call, i64 %site, ptr %words, i64 %count) {
  %field = getelementptr %Call, ptr %call, i32 0, i32 4
  %call_back = load ptr, ptr %field
  %status = call i32 %call_back(ptr %call, i64 %site, ptr %words, i64 %count)
  ret i32 %status
}

define i64 @plait_nanoseconds() {
  %now = call i64 @nanoseconds()
  ret i64 %now
}

define i32 @plait_random_word(ptr %word) {
  %status = call i32 @random_word(ptr %word)
  ret i32 %status
}

; Nonzero if the call must stop. Now and then, the calling thread asks its caller.
define i32 @plait_poll(ptr %call) {
start:
  %look_field = getelementptr %Call, ptr %call, i32 0, i32 5
  %look = load ptr, ptr %look_field
  %can_look = icmp ne ptr %look, null
  %caller_field = getelementptr %Call, ptr %call, i32 0, i32 6
  %caller = load i64, ptr %caller_field
  %self = call i64 @this_thread()
  %is_caller = icmp eq i64 %caller, %self
  %may_look = and i1 %can_look, %is_caller
  br i1 %may_look, label %clock, label %done
clock:
  %now = call i64 @plait_nanoseconds()
  %last_field = getelementptr %Call, ptr %call, i32 0, i32 7
  %recorded = load i64, ptr %last_field
  %is_first = icmp eq i64 %recorded, 0
  %last = select i1 %is_first, i64 %now, i64 %recorded
  %elapsed = sub i64 %now, %last
  %due = icmp sgt i64 %elapsed, $SIGNAL_NANOSECONDS
  %latest = select i1 %due, i64 %now, i64 %last
  store i64 %latest, ptr %last_field
  br i1 %due, label %ask, label %done
ask:
  call void %look(ptr %call)
  br label %done
done:
  %failed = call i1 @has_failed(ptr %call)
  %status = zext i1 %failed to i32
  ret i32 %status
}
