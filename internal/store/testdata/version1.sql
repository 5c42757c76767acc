-- A row in every table of version 1: one cluster, on which a job runs.
INSERT INTO installation VALUES ('ours', x'00');
INSERT INTO users VALUES ('u1', 'ada', 'admin', 1);
INSERT INTO tokens VALUES ('abc', 'u1', 'local', 2);
INSERT INTO sites VALUES ('u1', 'default', 'slurm', 'hpc', TRUE, 'Slurm 24', 3);
INSERT INTO logins_needed VALUES ('u1', 'slurm', 'hpc', 4);
INSERT INTO uploads VALUES ('u1', 'used', 3, FALSE, 5), ('u1', 'unused', 3, TRUE, 6);
INSERT INTO objects VALUES ('u1', 'h1', 'packs/p1', 0, 3), ('u1', 'h2', 'packs/p1', 3, 3);
INSERT INTO tasks VALUES ('t1', 'u1', 'default', x'00', 7);
INSERT INTO task_uploads VALUES ('t1', 'used');
INSERT INTO clusters VALUES ('c1', 'dev', 'u1', 'default', 'UP', x'01', 't1', '{"kind":"slurm"}', TRUE, '{}', 'r1', 'aloft launch', 'Up.', 1, 1, 2, 8, 9);
INSERT INTO cluster_events VALUES ('c1', 1, 'STATUS_CHANGE', 'UP', 'Up.', 10);
INSERT INTO allocations VALUES ('a1', 'c1', 'r1', 'u1', 'default', '{"kind":"slurm"}', 'RUNNING', TRUE, '4242', 'null', '', FALSE, '', 64, '', 11, 12, 0);
INSERT INTO cluster_jobs VALUES ('c1', 1, 'a1', 'r1', 't1', 'u1', 'default', 'train', '1x[CPU:1]', 'RUNNING', FALSE, NULL, 'null', '', 0, 3, 13, 14, 0);
INSERT INTO requests VALUES ('r1', 'sky.launch', 'u1', 'default', 'c1', 'dev', 't1', '{}', 'SUCCEEDED', FALSE, '{"job_id":1}', 'null', 15, 16);
INSERT INTO log_segments VALUES ('jobs/c1/1', 0, 3, x'68690a', '');
