package kube

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/aloft-run/aloft/internal/agent/pod/poddir"
	"github.com/aloft-run/aloft/internal/domain"
)

// Whatever an allocation is made of carries these.
const (
	labelInstallation = "aloft.run/installation"
	labelCluster      = "aloft.run/cluster"
	labelAllocation   = "aloft.run/allocation"
	labelRank         = "aloft.run/rank" // on pods
	annotationCluster = "aloft.run/cluster-name"
)

// maxStem leaves room, in a host name's 63 characters, for an id and "-worker1234".
const maxStem = 40

// waitCommand is what a pod's main container runs.
var waitCommand = []string{"sh", "-c", poddir.WaitScript}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// baseName begins the name of each of an allocation's objects.
func baseName(a domain.Allocation) string {
	stem := notInName.ReplaceAllString(strings.ToLower(a.ClusterName), "-")
	return cmp.Or(strings.Trim(stem[:min(len(stem), maxStem)], "-"), "aloft") + "-" + a.ID[:min(len(a.ID), 8)]
}

func podName(a domain.Allocation, rank int) string {
	if rank == 0 {
		return baseName(a) + "-head"
	}
	return baseName(a) + "-worker" + strconv.Itoa(rank)
}

func (p *Provider) labels(a domain.Allocation) map[string]string {
	return map[string]string{labelInstallation: p.options.Installation, labelCluster: a.ClusterID, labelAllocation: a.ID}
}

// handle is NAMESPACE/NAME, so that an allocation is found again after the settings have changed.
func handle(k *access, a domain.Allocation) string { return k.namespace + "/" + baseName(a) }

// namespaceOf returns where an allocation's pods are, or "" if that is not recorded yet.
func namespaceOf(a domain.Allocation) string {
	namespace, _, _ := strings.Cut(a.Handle, "/")
	return namespace
}
