"""What kernels call: to hear Ctrl-C, to grow a tape, and to share work among threads.

Helpers are native threads that watch one board, and end when it has been idle for a moment, so
none is left to trouble a fork. Each takes its own part, whose data is in its cache. The caller
takes any that nobody has claimed, so it never waits for a thread that has no core.
"""

import ctypes
import os
from functools import cache

from micrograd_bp.compiler.runtime import native
from micrograd_bp.engine.blocks.loops import MAX_TAPE

# The words at the start of a call's main frame. FUEL is in every frame: the nanoseconds of work
# until the next poll.
STATUS, CULPRIT, THREAD_STATE, CALLER, HEAP, IS_ALONE, FUEL = 0, 1, 2, 3, 4, 5, 8
INTERRUPTED, OUT_OF_MEMORY = -1, -2
MAX_PARTS = 63
# The words of the board. A ticket is a serial number times 256, plus the number of parts. Each
# part has its own cache lines, for the last ticket that it was claimed and done under.
_OWNER, _HELPERS, _TICKET, _TASK, _MAIN, _PARTS = 0, 1, 16, 17, 18, 32
_WORDS = _PARTS + 32 * MAX_PARTS
_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def _word(index: int) -> str:
    return f"ptr getelementptr (i64, ptr @board, i64 {index})"


_TEXT = f"""
@board = global [{_WORDS} x i64] zeroinitializer, align 128

define i64 @mg_poll(ptr %main, ptr %own) {{
  %caller.at = getelementptr i64, ptr %main, i64 {CALLER}
  %caller = load i64, ptr %caller.at
  %me = call i64 @PyThread_get_thread_ident()
  %is_caller = icmp eq i64 %me, %caller
  %before = load volatile i64, ptr %main
  %is_news = icmp ne i64 %before, {INTERRUPTED}
  %listens = and i1 %is_caller, %is_news
  br i1 %listens, label %listen, label %look
listen:
  %state.at = getelementptr i64, ptr %main, i64 {THREAD_STATE}
  %state = load ptr, ptr %state.at
  call void @PyEval_RestoreThread(ptr %state)
  %signal = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %has_raised = icmp ne i32 %signal, 0
  br i1 %has_raised, label %stop, label %look
stop:
  store volatile i64 {INTERRUPTED}, ptr %main
  br label %look
look:
  %status = load volatile i64, ptr %main
  %is_well = icmp eq i64 %status, 0
  %fuel = select i1 %is_well, i64 10000000, i64 -1
  %fuel.at = getelementptr i64, ptr %own, i64 {FUEL}
  store i64 %fuel, ptr %fuel.at
  ret i64 %status
}}

define i64 @mg_grow(ptr %main, ptr %heap, i64 %words) {{
  %capacity.at = getelementptr i64, ptr %heap, i64 1
  %capacity = load i64, ptr %capacity.at
  %eighth = lshr i64 %words, 3
  %spare = add i64 %eighth, 512
  %wanted = add i64 %words, %spare
  %more = sub i64 %wanted, %capacity
  %used.at = getelementptr i64, ptr %main, i64 {HEAP}
  %before = atomicrmw add ptr %used.at, i64 %more monotonic
  %used = add i64 %before, %more
  %fits = icmp ule i64 %used, {MAX_TAPE // 8}
  br i1 %fits, label %ask, label %fail
ask:
  %old = load ptr, ptr %heap
  %padded = add i64 %wanted, 8
  %bytes = shl i64 %padded, 3
  %new = call ptr @realloc(ptr %old, i64 %bytes)
  %is_null = icmp eq ptr %new, null
  br i1 %is_null, label %fail, label %keep
keep:
  store ptr %new, ptr %heap
  store i64 %wanted, ptr %capacity.at
  ret i64 1
fail:
  cmpxchg ptr %main, i64 0, i64 {OUT_OF_MEMORY} monotonic monotonic
  ret i64 0
}}

define void @mg_free(ptr %main, ptr %heap) {{
  %old = load ptr, ptr %heap
  call void @free(ptr %old)
  %capacity.at = getelementptr i64, ptr %heap, i64 1
  %capacity = load i64, ptr %capacity.at
  %used.at = getelementptr i64, ptr %main, i64 {HEAP}
  atomicrmw sub ptr %used.at, i64 %capacity monotonic
  store <2 x i64> zeroinitializer, ptr %heap, align 8
  ret void
}}

define internal i1 @take(i64 %ticket, i64 %part) {{
  %claim = getelementptr [32 x i64], {_word(_PARTS)}, i64 %part
  %seen = load atomic i64, ptr %claim monotonic, align 8
  %looks_free = icmp slt i64 %seen, %ticket
  br i1 %looks_free, label %ask, label %lost
ask:
  %before = atomicrmw max ptr %claim, i64 %ticket acq_rel
  %is_mine = icmp slt i64 %before, %ticket
  br i1 %is_mine, label %work, label %lost
work:
  %task = load ptr, {_word(_TASK)}
  %main = load ptr, {_word(_MAIN)}
  call void %task(ptr %main, i64 %part)
  %done = getelementptr i64, ptr %claim, i64 16
  store atomic i64 %ticket, ptr %done release, align 8
  ret i1 true
lost:
  ret i1 false
}}

define internal void @help(ptr %number) {{
entry:
  %me = ptrtoint ptr %number to i64
  br label %watch
watch:
  %last = phi i64 [0, %entry], [%ticket, %work], [%ticket, %take], [%last, %idle], [%last, %rest]
  %spins = phi i64 [0, %entry], [%spins, %work], [0, %take], [%more, %idle], [%more, %rest]
  %ticket = load atomic i64, {_word(_TICKET)} acquire, align 8
  %is_new = icmp ne i64 %ticket, %last
  br i1 %is_new, label %work, label %idle
work:
  %parts = and i64 %ticket, 255
  %is_needed = icmp slt i64 %me, %parts
  br i1 %is_needed, label %take, label %watch
take:
  call i1 @take(i64 %ticket, i64 %me)
  br label %watch
idle:
  %more = add i64 %spins, 1
  %is_brief = icmp slt i64 %more, 100000
  br i1 %is_brief, label %watch, label %rest
rest:
  call i32 @{_YIELD}()
  %has_hope = icmp slt i64 %more, 102000
  br i1 %has_hope, label %watch, label %end
end:
  %bit = shl i64 1, %me
  atomicrmw xor {_word(_HELPERS)}, i64 %bit monotonic
  ret void
}}

define void @mg_share(ptr %task, ptr %main, i64 %parts) {{
entry:
  %alone.at = getelementptr i64, ptr %main, i64 {IS_ALONE}
  %alone = load i64, ptr %alone.at
  %is_invited = icmp eq i64 %alone, 0
  %is_split = icmp sgt i64 %parts, 1
  %wants = and i1 %is_invited, %is_split
  br i1 %wants, label %ask, label %by_oneself
ask:
  %owner = atomicrmw xchg {_word(_OWNER)}, i64 1 acquire
  %is_free = icmp eq i64 %owner, 0
  br i1 %is_free, label %post, label %by_oneself
by_oneself:
  %own_part = phi i64 [0, %entry], [0, %ask], [%own_next, %by_oneself]
  call void %task(ptr %main, i64 %own_part)
  %own_next = add i64 %own_part, 1
  %has_more = icmp slt i64 %own_next, %parts
  br i1 %has_more, label %by_oneself, label %end
post:
  %last = load i64, {_word(_TICKET)}
  %serial = or i64 %last, 255
  %after = add i64 %serial, 1
  %ticket = add i64 %after, %parts
  store ptr %task, {_word(_TASK)}
  store ptr %main, {_word(_MAIN)}
  store atomic i64 %ticket, {_word(_TICKET)} release, align 8
  br label %count
count:
  %number = phi i64 [1, %post], [%following, %count], [%following, %hire]
  %following = add i64 %number, 1
  %helpers = load atomic i64, {_word(_HELPERS)} monotonic, align 8
  %bit = shl i64 1, %number
  %present = and i64 %helpers, %bit
  %state = icmp ne i64 %present, 0
  %is_past = icmp sge i64 %number, %parts
  %way = select i1 %state, i8 1, i8 2
  %next_way = select i1 %is_past, i8 0, i8 %way
  switch i8 %next_way, label %own [i8 1, label %count i8 2, label %hire]
hire:
  atomicrmw or {_word(_HELPERS)}, i64 %bit monotonic
  %argument = inttoptr i64 %number to ptr
  call i64 @PyThread_start_new_thread(ptr @help, ptr %argument)
  br label %count
own:
  call i1 @take(i64 %ticket, i64 0)
  br label %wait
wait:
  %part = phi i64 [1, %own], [%next, %onward], [%part, %patience], [%part, %steal],
    [%part, %rest], [%part, %listen]
  %spins = phi i64 [0, %own], [0, %onward], [%more, %patience], [%more, %steal],
    [%more, %rest], [%more, %listen]
  %done.at = getelementptr [32 x i64], {_word(_PARTS + 16)}, i64 %part
  %done = load atomic i64, ptr %done.at acquire, align 8
  %is_done = icmp eq i64 %done, %ticket
  br i1 %is_done, label %onward, label %idle
idle:
  %more = add i64 %spins, 1
  %is_late = icmp eq i64 %more, 2000
  br i1 %is_late, label %steal, label %patience
steal:
  call i1 @take(i64 %ticket, i64 %part)
  br label %wait
patience:
  %is_brief = icmp slt i64 %more, 100000
  br i1 %is_brief, label %wait, label %rest
rest:
  call i32 @{_YIELD}()
  %beat = and i64 %more, 16383
  %is_due = icmp eq i64 %beat, 0
  br i1 %is_due, label %listen, label %wait
listen:
  call i64 @mg_poll(ptr %main, ptr %main)
  br label %wait
onward:
  %next = add i64 %part, 1
  %is_last = icmp eq i64 %next, %parts
  br i1 %is_last, label %leave, label %wait
leave:
  store atomic i64 0, {_word(_OWNER)} release, align 8
  br label %end
end:
  ret void
}}

declare i64 @PyThread_get_thread_ident()
declare i64 @PyThread_start_new_thread(ptr, ptr)
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyEval_SaveThread()
declare i32 @PyErr_CheckSignals()
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare i32 @{_YIELD}()
"""


@cache
def load() -> None:
    names = "mg_poll", "mg_grow", "mg_free", "mg_share"
    engine, (board, *addresses) = native.machine_code(_TEXT, "board", *names)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # a helper may outlive the interpreter
    for name, address in zip(names, addresses):
        native.export(name, address)
    if hasattr(os, "register_at_fork"):  # the child has no helpers
        os.register_at_fork(after_in_child=lambda: ctypes.memset(board, 0, 8 * _WORDS))
