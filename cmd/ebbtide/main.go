// Command ebbtide is the controller and its command line. It also works as kubectl-ebbtide.
package main

import (
	"os"

	"github.com/ebbtide-dev/ebbtide/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args, os.Stdin, os.Stdout, os.Stderr))
}
