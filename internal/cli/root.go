// Package cli is the command line of ebbtide.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ebbtide-dev/ebbtide/internal/store"
)

const program = "ebbtide"

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

// env is what a command has of the world outside.
type env struct {
	in          io.Reader
	out, errOut io.Writer
	now         func() time.Time

	connection
}

// Main runs the command line in args, which begins with the program's name, and returns the exit code.
func Main(args []string, in io.Reader, out, errOut io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return execute(ctx, &env{in: in, out: out, errOut: errOut, now: time.Now}, args)
}

// NewCommand returns the tree of commands, for tools that inspect it.
func NewCommand() *cobra.Command {
	return newRootCommand(&env{in: os.Stdin, out: os.Stdout, errOut: os.Stderr, now: time.Now})
}

func execute(ctx context.Context, e *env, args []string) int {
	root := newRootCommand(e)
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl-") {
		nameAsPlugin(root)
	}
	root.SetArgs(args[1:])
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
	case errors.Is(err, context.Canceled):
		_, _ = fmt.Fprintln(e.errOut, "error: interrupted")
	default:
		_, _ = fmt.Fprintln(e.errOut, "error:", plain(store.Explain(err).Error()))
	}
	return 1
}

func newRootCommand(e *env) *cobra.Command {
	root := &cobra.Command{
		Use:           program,
		Short:         "Rotate old nodes and delete finished pods, only in maintenance windows",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRun: func(cmd *cobra.Command, _ []string) {
			if cmd.Name() != "run" {
				klog.SetLogger(logr.Discard())
				log.SetLogger(logr.Discard())
			}
		},
	}
	root.SetIn(e.in)
	root.SetOut(e.out)
	root.SetErr(e.errOut)
	e.addFlags(root.PersistentFlags())
	root.AddCommand(newRunCommand(e))
	return root
}

// nameAsPlugin makes the help show commands as the user of the kubectl plugin types them.
func nameAsPlugin(root *cobra.Command) {
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl " + program}
	for _, cmd := range root.Commands() {
		cmd.Example = strings.ReplaceAll(cmd.Example, " "+program+" ", " kubectl "+program+" ")
	}
}
