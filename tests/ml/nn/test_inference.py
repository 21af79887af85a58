from concurrent.futures import ThreadPoolExecutor

import torch

from lithoflow.ml.nn.inference import map_in_threads
from lithoflow.threads import limit_threads


def get_thread_count_of_new_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.get_num_threads).result()


def list_thread_counts(input_count):
    return list(map_in_threads(lambda index: (index, torch.get_num_threads()), range(input_count)))


def test_each_input_gets_one_thread_and_global_setting_is_unchanged():
    torch.get_num_threads()
    initial_thread_count = get_thread_count_of_new_thread()
    with limit_threads(3, include_blas=False):
        assert list_thread_counts(20) == [(index, 1) for index in range(20)]
        assert list_thread_counts(2) == [(0, 3), (1, 3)], "fewer inputs than threads"
    assert get_thread_count_of_new_thread() == initial_thread_count
