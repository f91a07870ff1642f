"""The lock over the runtime's counts and tables."""

import os
import threading

# The garbage collector may release memory at any point, also while this lock is held. So it is
# re-entrant, there is only one, and nothing waits for another thread while it holds it.
bookkeeping = threading.RLock()

os.register_at_fork(
    before=bookkeeping.acquire,
    after_in_parent=bookkeeping.release,
    after_in_child=bookkeeping.release,
)
