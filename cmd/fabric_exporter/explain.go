package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/internal/archive"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
	"github.com/fabric-exporter/fabric_exporter/internal/slurm"
)

type explainFlags struct {
	*hostSetFlags
	from, to, job          string
	prometheus, httpConfig string
}

func registerExplain(cmd *kingpin.CmdClause) action {
	f := explainFlags{hostSetFlags: declareHostSetFlags(cmd)}
	cmd.Flag("from", "The start of the time range, such as -2h, 04:53 or 2027-01-02T04:53:05, in this machine's time zone. Default: -10m.").
		PlaceHolder("TIME").StringVar(&f.from)
	cmd.Flag("to", "The end of the time range. Default: now.").PlaceHolder("TIME").StringVar(&f.to)
	cmd.Flag("job", "Take the hosts and the time range from this Slurm job. Hosts, --from and --to override them.").PlaceHolder("ID").StringVar(&f.job)
	cmd.Flag("prometheus", "Read the history from this Prometheus URL instead of from the daemons, which forget it when they restart.").
		PlaceHolder("URL").StringVar(&f.prometheus)
	cmd.Flag("prometheus.http-config", "A file with the credentials and TLS settings for --prometheus, in the format of promtool's --http.config.file.").
		PlaceHolder("FILE").StringVar(&f.httpConfig)
	return func(ctx context.Context, e env) int {
		options, err := f.options(ctx)
		if err != nil {
			return e.fail(exitUsage, err)
		}
		return f.answer(e, hostset.Network, func(o hostset.Options, _ uint16) (*hostset.Outcome, error) {
			options.Options = o
			return hostset.Explain(ctx, options)
		})
	}
}

// options also fills in the hosts of a job.
func (f *explainFlags) options(ctx context.Context) (o hostset.ExplainOptions, err error) {
	const usualSpan = 10 * time.Minute
	var job slurm.Job
	if f.job != "" {
		if job, err = slurm.Lookup(ctx, f.job); err != nil {
			return o, fmt.Errorf("--job: %w", err)
		}
	}
	if len(f.hosts) == 0 {
		f.hosts = job.Nodes
	}
	now := time.Now()
	o.Span = fabric.Span{From: job.Start, To: cmp.Or(job.End, now)}
	for _, flag := range []struct {
		name, text string
		into       *time.Time
	}{{"--from", f.from, &o.Span.From}, {"--to", f.to, &o.Span.To}} {
		if flag.text == "" {
			continue
		}
		*flag.into, err = hostset.ParseTime(flag.text, now)
		if err != nil {
			return o, fmt.Errorf("%s: %w", flag.name, err)
		}
	}
	o.Span.From = cmp.Or(o.Span.From, o.Span.To.Add(-usualSpan))
	switch {
	case len(f.hosts) == 0:
		return o, errors.New("name the hosts, as in gpu[001-064], or a job with --job (see --help)")
	case !o.Span.From.Before(o.Span.To):
		return o, fmt.Errorf("--from (%s) is not before --to (%s)", o.Span.From.Format(time.DateTime), o.Span.To.Format(time.DateTime))
	case f.prometheus == "" && f.httpConfig != "":
		return o, errors.New("--prometheus.http-config needs --prometheus")
	case f.prometheus == "":
		return o, nil
	}
	o.Archive, err = archive.Open(f.prometheus, f.httpConfig)
	if err != nil {
		return o, fmt.Errorf("--prometheus: %w", err)
	}
	return o, nil
}
