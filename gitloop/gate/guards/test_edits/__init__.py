"""The tests guard: does a change weaken the tests that the target has?"""
