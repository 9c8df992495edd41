// Bench measures mqtrace beside its peers, in one run on one machine. Start it with `make bench`,
// and pass flags as in `make bench ARGS='-rows send-1k,consume -time 2s'`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mqtrace/mqtrace/internal/bench/broker"
	"github.com/mqtrace/mqtrace/internal/bench/measure"
	"github.com/mqtrace/mqtrace/internal/bench/pipeline"
	"github.com/mqtrace/mqtrace/internal/bench/redrive"
	"github.com/mqtrace/mqtrace/internal/bench/stock"
	"github.com/mqtrace/mqtrace/internal/services"
)

// A part is a set of rows that share their servers.
type part struct {
	rows []string
	run  func(context.Context, measure.Setup) error
}

func parts() map[string]part {
	return map[string]part{
		"broker":   {broker.Rows(), broker.Run},
		"stock":    {stock.Rows(), stock.Run},
		"pipeline": {pipeline.Rows(), pipeline.Run},
		"redrive":  {redrive.Rows(), redrive.Run},
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\nbench FAILED:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	all := parts()
	names := slices.Sorted(maps.Keys(all))
	var rows []string
	for _, name := range names {
		rows = append(rows, all[name].rows...)
	}
	setup := measure.Setup{Out: out}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Func("parts", "run only these of "+strings.Join(names, ","), choose(names, &names))
	flags.Func("rows", "run only these of "+strings.Join(rows, ","), choose(rows, &setup.Rows))
	flags.DurationVar(&setup.Time, "time", 6*time.Second, "how long each row applies load")
	flags.DurationVar(&setup.Warmup, "warmup", 30*time.Second, "the longest that a JVM is warmed for a row; a new one gets three times that")
	flags.Int64Var(&setup.Messages, "messages", 2_000_000, "the size of the pipeline's backlog")
	flags.Int64Var(&setup.Events, "events", 10_000_000, "the size of the history in which paths are looked up; ten times as many take several minutes more")
	flags.Int64Var(&setup.Searched, "searched", 10_000_000, "how many messages each store holds when it is searched")
	_ = flags.Parse(args) // It exits on an error.

	dir, err := os.MkdirTemp("", "mqtrace-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	setup.Dir = dir
	if setup.Binary, err = services.Build(ctx, dir); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d cores, %s, data in %s. Each ratio is mqtrace's figure divided by the peer's.\n", runtime.NumCPU(), runtime.Version(), dir)
	for _, name := range names {
		if !setup.Wants(all[name].rows...) {
			continue
		}
		err = errors.Join(err, setup.InFreshDir(func(dir string) error {
			own := setup
			own.Dir = dir
			return all[name].run(ctx, own)
		}))
	}
	return err
}

// choose parses a comma-separated selection of known into chosen.
func choose(known []string, chosen *[]string) func(string) error {
	return func(text string) error {
		*chosen = strings.Split(text, ",")
		for _, name := range *chosen {
			if !slices.Contains(known, name) {
				return fmt.Errorf("%q is none of %s", name, strings.Join(known, ","))
			}
		}
		return nil
	}
}
