// Command demo shows Ebbtide at work on the local cluster.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	keep := flag.Bool("keep", false, "leave the cluster running until Ctrl-C")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, 5*time.Second, *keep)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// run plays the demo. beat is the time that a reader gets between scenes.
func run(ctx context.Context, out io.Writer, beat time.Duration, keep bool) error {
	d := &demo{beat: beat, narrator: &narrator{out: out, began: time.Now()}}
	defer func() {
		if d.cluster != nil {
			d.cluster.Stop()
			d.print("\nThe cluster has stopped.")
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, scene := range []func(context.Context) error{d.setUp, d.queue, d.rotate, d.pause, d.finish} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	if !keep {
		d.print("\nRun `make demo KEEP=1` to leave the cluster running and look around.")
		return nil
	}
	d.lookAround()
	d.print("\nPress Ctrl-C to stop it.")
	<-ctx.Done()
	return nil
}
