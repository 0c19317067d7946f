"""What kernels call: to hear Ctrl-C, to grow a tape, and to share work among threads.

Helpers are native threads that watch one board, and end when it has been idle for a moment, so
none is left to trouble a fork. A thread takes its own part, whose data is in its cache, and then
any that nobody has claimed. So none waits for a thread that has no core.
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
MAX_PARTS = 64
# The words of the board. A ticket is a serial number times 256, plus the number of parts. Each
# part has its own cache lines, for the last ticket that it was claimed and done under.
_OWNER, _HELPERS, _TICKET, _TASK, _MAIN, _PARTS = 0, 1, 16, 17, 18, 32
_WORDS = _PARTS + 16 * MAX_PARTS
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

define internal void @take_parts(i64 %ticket, i64 %me) {{
entry:
  %parts = and i64 %ticket, 255
  br label %try
try:
  %turn = phi i64 [0, %entry], [%next, %onward]
  %shifted = add i64 %me, %turn
  %part = urem i64 %shifted, %parts
  %claim = getelementptr [16 x i64], {_word(_PARTS)}, i64 %part
  %seen = load atomic i64, ptr %claim monotonic, align 8
  %looks_free = icmp slt i64 %seen, %ticket
  br i1 %looks_free, label %take, label %onward
take:
  %before = atomicrmw max ptr %claim, i64 %ticket acq_rel
  %is_mine = icmp slt i64 %before, %ticket
  br i1 %is_mine, label %work, label %onward
work:
  %task = load ptr, {_word(_TASK)}
  %main = load ptr, {_word(_MAIN)}
  call void %task(ptr %main, i64 %part)
  %done = getelementptr i64, ptr %claim, i64 1
  store atomic i64 %ticket, ptr %done release, align 8
  br label %onward
onward:
  %next = add i64 %turn, 1
  %has_more = icmp slt i64 %next, %parts
  br i1 %has_more, label %try, label %end
end:
  ret void
}}

define internal void @help(ptr %number) {{
entry:
  %me = ptrtoint ptr %number to i64
  br label %watch
watch:
  %last = phi i64 [0, %entry], [%ticket, %work], [%last, %idle], [%last, %rest]
  %spins = phi i64 [0, %entry], [0, %work], [%more, %idle], [%more, %rest]
  %ticket = load atomic i64, {_word(_TICKET)} acquire, align 8
  %is_new = icmp ne i64 %ticket, %last
  br i1 %is_new, label %work, label %idle
work:
  call void @take_parts(i64 %ticket, i64 %me)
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
  atomicrmw sub {_word(_HELPERS)}, i64 1 monotonic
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
  %helpers = load atomic i64, {_word(_HELPERS)} monotonic, align 8
  %threads = add i64 %helpers, 1
  %is_short = icmp slt i64 %threads, %parts
  br i1 %is_short, label %hire, label %take
hire:
  atomicrmw add {_word(_HELPERS)}, i64 1 monotonic
  %number = inttoptr i64 %threads to ptr
  call i64 @PyThread_start_new_thread(ptr @help, ptr %number)
  br label %count
take:
  call void @take_parts(i64 %ticket, i64 0)
  br label %wait
wait:
  %part = phi i64 [0, %take], [%next, %onward], [%part, %idle], [%part, %rest], [%part, %listen]
  %spins = phi i64 [0, %take], [0, %onward], [%more, %idle], [%more, %rest], [%more, %listen]
  %done.at = getelementptr [16 x i64], {_word(_PARTS + 1)}, i64 %part
  %done = load atomic i64, ptr %done.at acquire, align 8
  %is_done = icmp eq i64 %done, %ticket
  br i1 %is_done, label %onward, label %idle
idle:
  %more = add i64 %spins, 1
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
