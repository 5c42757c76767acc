# Temporal's dynamic config for Aloft. The embedded server has this file built
# in; an outside Temporal reads it through dynamicConfigClient.filepath.

# --- Latency

# Each step of a workflow passes through the transfer queue, whose default of 20
# reads a second puts 50 ms between steps.
history.transferProcessorMaxPollRPS:
  - value: 2000
# No timer or retry fires sooner than this after it is set (default 1s).
history.timerProcessorMaxTimeShift:
  - value: 100ms
# A workflow may end and be started again under the same id at once (default 1s).
history.workflowIdReuseMinimalInterval:
  - value: 0s
    constraints: {namespace: aloft}
# One page of the web UI can make more than the default 10 queries a second.
frontend.namespaceRPS.visibility:
  - value: 100
    constraints: {namespace: aloft}

# --- Recovery

# A workflow task that a crash cut short is repeated after this long (default 10s).
history.defaultWorkflowTaskTimeout:
  - value: 5s
    constraints: {namespace: aloft}

# A run starts afresh after this many events (default 4096), so a busy cluster's history is quick to replay.
limit.historyCount.suggestContinueAsNew:
  - value: 1024
    constraints: {namespace: aloft}

# --- Memory. From here on the file suits only a small Temporal that serves Aloft alone.

# With few pollers, more partitions only make a task wait to be forwarded.
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1
# Histories beyond the caches are read from the database again.
history.hostLevelCacheMaxSize:
  - value: 1024
history.eventsHostLevelCacheMaxSizeBytes:
  - value: 8388608
# Goroutines that run queued tasks (default 512 each). Aloft neither replicates nor archives.
history.transferProcessorSchedulerWorkerCount:
  - value: 128
history.timerProcessorSchedulerWorkerCount:
  - value: 64
history.visibilityProcessorSchedulerWorkerCount:
  - value: 16
history.archivalProcessorSchedulerWorkerCount:
  - value: 1
history.ReplicationProcessorSchedulerWorkerCount:
  - value: 1
history.ReplicationLowPriorityProcessorSchedulerWorkerCount:
  - value: 1

# --- Unused features. The scheduler stays on, for Temporal Schedules.

# The version check reports to Temporal's makers.
frontend.enableServerVersionCheck:
  - value: false
# With this, every event is searched for payloads that are stored elsewhere.
history.externalPayloadsEnabled:
  - value: false
worker.taskQueueScannerEnabled:
  - value: false
worker.historyScannerEnabled:
  - value: false
frontend.enableBatcher:
  - value: false
worker.enableNamespaceBatcher:
  - value: false
# Without this worker, the history service closes a workflow's children itself.
system.enableParentClosePolicyWorker:
  - value: false
