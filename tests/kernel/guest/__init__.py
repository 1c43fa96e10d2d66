import gc
import multiprocessing

gc.set_threshold(100_000)  # as the command does; the emulator makes garbage collection slow
multiprocessing.set_start_method("fork")  # children share the virtual devices, and the slow imports
