import asyncio
import threading

from nistor.ledger import batcher


def test_an_item_never_joins_work_that_has_begun_nor_waits_long_for_it(monkeypatch):
    def work(items):
        batches.append(items)
        if items == ["stuck"]:
            assert freed.wait(60)
        return [item.upper() for item in items]

    async def run():
        shared = batcher.Batcher(work)
        stuck = asyncio.create_task(shared.submit("stuck"))
        while not batches:
            await asyncio.sleep(0.001)
        gone, *later = (asyncio.create_task(shared.submit(item)) for item in "abc")
        await asyncio.sleep(0)
        gone.cancel()
        answers = await asyncio.gather(*later)
        freed.set()
        return [*answers, await stuck]

    batches, freed = [], threading.Event()
    monkeypatch.setattr(batcher, "_HOLD_UP_SECONDS", 0.05)
    assert asyncio.run(run()) == ["B", "C", "STUCK"]
    assert batches == [["stuck"], ["a", "b", "c"]]
