from tests.support.signatures import broken_promises, neural_interface


def test_released_calls_still_work():
    assert broken_promises(neural_interface(), neural=True) == []


def test_a_lost_name_is_noticed():
    now = neural_interface()
    del now["unnormstat.neural.load"]
    assert "unnormstat.neural.load is gone" in broken_promises(now, neural=True)
