// Package slurm asks Slurm's own commands about a job.
package slurm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Job is where and when a job ran. For an array, or a job that was requeued, it covers all runs.
type Job struct {
	// Nodes has Slurm's ranges.
	Nodes []string
	// End is the time of asking while it runs.
	Start, End time.Time
}

var (
	jobID = regexp.MustCompile(`^[0-9]+([_+][0-9]+)?$`)
	// scontrolRun matches a line of "scontrol --oneliner show job", which has the fields in this order.
	scontrolRun = regexp.MustCompile(`(?m) StartTime=(\S+) EndTime=(\S+) .*? NodeList=(\S*)`)
	sacctRun    = regexp.MustCompile(`(?m)^([^|\n]*)\|([^|\n]*)\|(.*)$`)
)

// Lookup asks the accounting first, which remembers longest, and then the controller.
func Lookup(ctx context.Context, id string) (Job, error) {
	if !jobID.MatchString(id) {
		return Job{}, fmt.Errorf("%q is not a job's number, such as 1234 or 1234_5", id)
	}
	runs, errAccounting := ask(ctx, sacctRun, "sacct", "--jobs", id, "--allocations", "--duplicates", "--noheader", "--parsable2", "--format",
		"Start,End,NodeList")
	if len(runs) == 0 {
		var errController error
		runs, errController = ask(ctx, scontrolRun, "scontrol", "--oneliner", "show", "job", id)
		if len(runs) == 0 {
			return Job{}, fmt.Errorf("got no hosts or times for job %s from Slurm. Give its hosts, --from and --to instead.\n%w", id,
				errors.Join(errAccounting, errController))
		}
	}
	job, now := Job{}, time.Now()
	for _, run := range runs {
		start, nodes := unixTime(run[1]), run[3]
		if start.IsZero() || start.After(now) || nodes == "" || nodes == "(null)" || nodes == "None assigned" {
			continue
		}
		end := cmp.Or(unixTime(run[2]), now).Add(time.Second) // Slurm drops the fraction
		if job.Start.IsZero() || start.Before(job.Start) {
			job.Start = start
		}
		if end.After(job.End) {
			job.End = end
		}
		job.Nodes = append(job.Nodes, nodes)
	}
	if job.Nodes == nil {
		return Job{}, fmt.Errorf("job %s has not run on any node", id)
	}
	if job.End.After(now) { // of a running job, scontrol gives the time limit
		job.End = now
	}
	return job, nil
}

// unixTime is zero for Unknown and None.
func unixTime(text string) time.Time {
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

func ask(ctx context.Context, run *regexp.Regexp, command string, args ...string) ([][]string, error) {
	const timeout = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, command, args...)
	cmd.Env = append(os.Environ(), "SLURM_TIME_FORMAT=%s")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %s", command, cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	runs := run.FindAllStringSubmatch(string(output), -1)
	if runs == nil {
		return nil, fmt.Errorf("%s: it lists no such job", command)
	}
	return runs, nil
}
