; The state of a running call, for the parts that look at it. Whoever calls compiled code makes one.

; 0: the status (0: running, 1: a check failed, 2: the caller stopped it)
; 1 to 3: the failed check's site, the number of its values, and the values
; 4: `i32 call_back(call, site, words, count)`, which runs a callback, and gives 1 if that failed
; 5: `void look(call)`, which sets the status if the caller wants to stop; or null
; 6, 7: the only thread that may call `look`, and when it last did
%Call = type { i64, i64, i64, [4 x i64], ptr, ptr, i64, i64 }

define internal i1 @has_failed(ptr %call) alwaysinline {
  %status = load atomic i64, ptr %call monotonic, align 8
  %failed = icmp ne i64 %status, 0
  ret i1 %failed
}

; Set the status, and tell whether this is the call's first failure. Only that one is reported.
define internal i1 @fails_first(ptr %call, i64 %status) alwaysinline {
  %race = cmpxchg ptr %call, i64 0, i64 %status seq_cst seq_cst
  %first = extractvalue { i64, i1 } %race, 1
  ret i1 %first
}
