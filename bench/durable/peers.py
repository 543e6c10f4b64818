"""The work of src/steps.rs on LangGraph and DBOS: `peers.py PEER PROCESSES URL`.

Python uses one core a process, so the runs can be shared among several.
"""

import asyncio
import multiprocessing
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from multiprocessing.queues import SimpleQueue
from multiprocessing.synchronize import Barrier, Lock
from typing import TypedDict

RUNS = 100
STEPS = 50

# Makes this many runs at once, each of this many steps, and gives their counts.
Runner = Callable[[int, int], Awaitable[list[int]]]


class Count(TypedDict):
    number: int
    steps: int


@asynccontextmanager
async def langgraph(url: str) -> AsyncIterator[Runner]:
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from langgraph.graph import END, START, StateGraph
    from psycopg.rows import dict_row
    from psycopg_pool import AsyncConnectionPool

    async def add_one(state: Count) -> dict[str, int]:
        return {"number": state["number"] + 1}

    async def route(state: Count) -> str:
        return "add_one" if state["number"] < state["steps"] else END

    builder = StateGraph(Count).add_node(add_one).add_edge(START, "add_one")
    builder.add_conditional_edges("add_one", route)
    settings = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(url, min_size=20, kwargs=settings, open=False) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        graph = builder.compile(checkpointer=saver)

        async def one(steps: int) -> int:
            config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": steps + 1}
            state = await graph.ainvoke({"number": 0, "steps": steps}, config, durability="sync")
            return state["number"]

        async def run(runs: int, steps: int) -> list[int]:
            return await asyncio.gather(*(one(steps) for _ in range(runs)))

        yield run


@asynccontextmanager
async def dbos(url: str, is_async: bool) -> AsyncIterator[Runner]:
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.step()
    def add_one(number: int) -> int:
        return number + 1

    @DBOS.workflow()
    def count(steps: int) -> int:
        number = 0
        for _ in range(steps):
            number = add_one(number)
        return number

    @DBOS.step()
    async def add_one_async(number: int) -> int:
        return number + 1

    @DBOS.workflow()
    async def count_async(steps: int) -> int:
        number = 0
        for _ in range(steps):
            number = await add_one_async(number)
        return number

    def on_threads(runs: int, steps: int) -> list[int]:
        handles = [DBOS.start_workflow(count, steps) for _ in range(runs)]
        return [handle.get_result() for handle in handles]

    async def run(runs: int, steps: int) -> list[int]:
        if is_async:
            return await asyncio.gather(*(count_async(steps) for _ in range(runs)))
        return await asyncio.to_thread(on_threads, runs, steps)

    DBOS.launch()
    yield run
    DBOS.destroy()


PEERS = {
    "langgraph": langgraph,
    "dbos-threads": lambda url: dbos(url, is_async=False),
    "dbos-async": lambda url: dbos(url, is_async=True),
}


def work(peer: str, url: str, runs: int, setup: Lock, ready: Barrier, spans: SimpleQueue) -> None:
    async def measure() -> None:
        # One process at a time makes the tables.
        setup.acquire()
        async with PEERS[peer](url) as run:
            setup.release()
            await run(runs, 2)
            ready.wait(timeout=300)
            began = time.monotonic()
            counts = await run(runs, STEPS)
            spans.put((began, time.monotonic()))
            assert counts == [STEPS] * runs, "a run miscounted"

    asyncio.run(measure())


def main(peer: str, processes: int, url: str) -> None:
    runs, spans = RUNS // processes, multiprocessing.SimpleQueue()
    arguments = (peer, url, runs, multiprocessing.Lock(), multiprocessing.Barrier(processes), spans)
    workers = [multiprocessing.Process(target=work, args=arguments) for _ in range(processes)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        sys.exit(f"{peer} failed")
    starts, ends = zip(*(spans.get() for _ in workers))
    rate = runs * processes * STEPS / (max(ends) - min(starts))
    print(f"{peer}, in {processes}: {rate:.0f} steps a second")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
