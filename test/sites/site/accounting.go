package site

import (
	"time"

	"github.com/stretchr/testify/require"
)

// startAccounting runs slurmdbd on a database in memory, which listens only on its socket.
const startAccounting = `mkdir -p /run/accounting /run/mysqld
database="--no-defaults --user=root --datadir=/run/accounting/data --innodb-log-file-size=8M"
mariadb-install-db $database --skip-test-db >/var/log/mariadb.log 2>&1
setsid -f mariadbd $database --skip-networking --skip-grant-tables --socket=/run/mysqld/mysqld.sock \
	--pid-file=/run/accounting/mariadb.pid >>/var/log/mariadb.log 2>&1
timeout 60 sh -c 'until [ -S /run/mysqld/mysqld.sock ]; do sleep 0.1; done'
printf '%s\n' DbdHost=login SlurmUser=slurm StorageType=accounting_storage/mysql PidFile=/run/accounting/slurmdbd.pid \
	LogFile=/var/log/slurm/slurmdbd.log | install -o slurm -m 600 /dev/stdin /etc/slurm/slurmdbd.conf
slurmdbd
timeout 60 sh -c 'until ss -Hltn "sport = :6819" | grep -q .; do sleep 0.1; done'`

const stopAccounting = `for pid in $(cat /run/accounting/*.pid); do kill -KILL $pid; done
rm -rf /run/accounting /run/mysqld /etc/slurm/slurmdbd.conf
cd /var/lib/slurm/slurmctld && rm -f assoc_mgr_state* assoc_usage* qos_usage* dbd.messages`

// EnforceAccounts gives the site an accounting database until the test ends, and has it enforce accounts, QoS and their
// limits. No user has an account yet. As with [Site.Reconfigure], no job may be running.
func (s *Site) EnforceAccounts() {
	s.t.Helper()
	s.t.Cleanup(func() { s.Sh("login", stopAccounting) })
	s.Sh("login", startAccounting)
	s.Reconfigure("JobCompType=", "AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=login\n"+
		"AccountingStorageEnforce=associations,qos,limits\nJobCompType=")
	require.Eventually(s.t, func() bool {
		clusters, _ := s.Try("login", "sacctmgr", "--noheader", "--parsable2", "show", "cluster", "format=cluster")
		return clusters == "site"
	}, 3*time.Minute, 100*time.Millisecond, "the controller did not register")
}

// Sacctmgr changes the accounting database.
func (s *Site) Sacctmgr(args ...string) {
	s.t.Helper()
	s.Exec("login", append([]string{"sacctmgr", "--immediate"}, args...)...)
}
