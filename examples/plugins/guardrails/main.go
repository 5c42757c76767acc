// Command guardrails is aloftd with one plugin compiled in. Copy this folder to begin your own.
package main

import (
	"github.com/aloft-run/aloft/aloftd"
	"github.com/aloft-run/aloft/plugin"
)

func main() {
	aloftd.Main(plugin.NewClass("example.Guardrails", load))
}
