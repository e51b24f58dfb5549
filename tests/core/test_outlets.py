import tracemalloc

from tests.core.support import Rig, Wire
from waystation.model.turn import Outlet


def test_a_closed_connection_frees_its_buffer_without_the_collector():
    rig = Rig()
    tracemalloc.start()
    try:
        outlet = Outlet(rig.broker.turn, Wire())
        for _ in range(1024):
            outlet.writer.raw(bytes(1024))
        outlet.close("it said goodbye")
        rig.settle()
        assert len(outlet.transport.take()) == 1 << 20
        assert tracemalloc.get_traced_memory()[0] < 1 << 19
    finally:
        tracemalloc.stop()
