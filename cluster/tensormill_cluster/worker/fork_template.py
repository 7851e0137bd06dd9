"""Imported last by the process that local workers are forked from, and by no other."""

import gc

from tensormill_cluster.worker.exit_with_parent import end_with_parent

end_with_parent()
gc.freeze()  # workers' collections then neither visit nor copy what was imported
