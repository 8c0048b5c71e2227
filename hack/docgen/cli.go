package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ebbtide-dev/ebbtide/internal/cli"
)

const cliIntroduction = "On the `PATH` under the name `kubectl-ebbtide`, the program also works as `kubectl ebbtide`. " +
	"A failure gives one line on standard error and exit code 1. Fields of `-o json` and `-o yaml` are added to, but never changed, and a list is never null."

const completionHelp = "`ebbtide completion SHELL` prints the script for `bash`, `zsh`, `fish` or `powershell`. It also completes the names of nodes, pods, windows, policies, pauses and contexts. " +
	"For completion under `kubectl ebbtide`, link the program into the `PATH` as `kubectl_complete-ebbtide` too."

func cliPage() *markdown {
	root, page := cli.NewCommand(), &markdown{}
	page.block("# Command line")
	page.block(cliIntroduction)
	var index [][]string
	for _, cmd := range root.Commands() {
		index = append(index, []string{"[" + code(cmd.Name()) + "](#" + cmd.Name() + ")", cmd.Short})
	}
	page.table([]string{"Command", "Job"}, index)

	var connection []string
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) { connection = append(connection, "--"+f.Name) })
	page.block("Every command takes kubectl's connection flags: " + code(connection...) + ". In a pod with no kubeconfig, it uses the ServiceAccount.")
	for _, cmd := range root.Commands() {
		describeCommand(page, cmd)
	}
	return page
}

func describeCommand(page *markdown, cmd *cobra.Command) {
	page.block("## " + cmd.Name())
	if cmd.Name() == "completion" {
		page.block(completionHelp)
		return
	}
	page.block(code(cmd.Root().Name() + " " + cmd.Use))
	page.block(cmp.Or(cmd.Long, cmd.Short+"."))
	if cmd.Example != "" {
		page.block("```sh" + strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n") + "\n```")
	}
	var rows [][]string
	cmd.NonInheritedFlags().VisitAll(func(f *pflag.Flag) {
		name, fallback := code("--"+f.Name), ""
		if f.Shorthand != "" {
			name = code("-"+f.Shorthand, "--"+f.Name)
		}
		if !slices.Contains([]string{"", "false", "0", "[]"}, f.DefValue) {
			fallback = code(f.DefValue)
		}
		if !f.Hidden {
			rows = append(rows, []string{name, fallback, f.Usage})
		}
	})
	page.table([]string{"Flag", "Default", "Meaning"}, rows)
}
