from faults.endurance import endure


def test_mixed_calls_beside_a_person_and_kills_lose_leak_and_leave_nothing(project):
    facts, faults = endure(project, calls=400, kills=6, pause=0.005)
    assert faults == []
    assert facts["kills"] and facts["edits by calls"] > 5 and facts["edits by the person"] > 10
