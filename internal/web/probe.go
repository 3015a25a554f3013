package web

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/collector/result"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// shortestTimeout is the least that the option timeout takes.
const shortestTimeout = 10 * time.Millisecond

// ownParameters are those of /probe that are no option of a probe.
var ownParameters = []string{"target", "module", "debug", "format"}

// replyForm is how the caller of /probe wants its answer.
type replyForm struct{ debug, json bool }

func (s server) probe(w http.ResponseWriter, r *http.Request) {
	request, form, err := s.readProbe(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var log debugLog
	if form.debug {
		request.Logger = log.logger()
	}
	res := s.Prober.Run(r.Context(), request)
	if r.Context().Err() != nil {
		// Either the client has gone or the daemon is stopping. Neither is a verdict.
		http.Error(w, "The probe was cut short.", http.StatusServiceUnavailable)
		return
	}
	status := http.StatusOK
	if f := res.Failure; f != nil && f.Reason == spec.Denied && f.Side == spec.SideLocal {
		status = http.StatusForbidden
	}
	switch {
	case form.json:
		var explanation strings.Builder
		if form.debug {
			explain(&explanation, request, res, &log)
		}
		writeJSON(w, status, res, explanation.String())
	case form.debug:
		plainText(w)
		w.WriteHeader(status)
		explain(w, request, res, &log)
	case status != http.StatusOK:
		http.Error(w, res.Failure.Advice, status)
	default:
		registry := prometheus.NewRegistry()
		registry.MustRegister(result.New(res, nil))
		s.expose(w, r, registry, false) // the reply is a kilobyte or two, and a compressor takes a megabyte
	}
}

func (s server) readProbe(r *http.Request) (request probe.Request, form replyForm, err error) {
	values, err := parameters(r.URL.RawQuery)
	if err != nil {
		return request, form, err
	}
	if form, err = readForm(values); err != nil {
		return request, form, err
	}
	if request, err = s.request(values); err != nil {
		return request, form, err
	}
	request.Spec, err = s.fit(request.Spec, r)
	return request, form, err
}

// request builds a probe from its parameters, and checks it against the limits.
func (s server) request(values spec.Values) (request probe.Request, err error) {
	if values["target"] == "" {
		return request, errors.New("target is missing: add target=host, host:port or [v6]:port")
	}
	request.Origin = probe.FromHTTP
	if request.Target, err = spec.ParseTarget(values["target"]); err != nil {
		return request, err
	}
	if request.Spec, err = s.resolve(values); err != nil {
		return request, err
	}
	return request, s.Prober.Check(request.Spec)
}

func readForm(values spec.Values) (form replyForm, err error) {
	if text, given := values["debug"]; given {
		if form.debug, err = spec.ParseBool(text); err != nil {
			return form, fmt.Errorf("debug: %w", err)
		}
	}
	format, given := values["format"]
	if form.json = format == "json"; given && !form.json {
		return form, fmt.Errorf("format: %q is unknown: give json, or leave it out for metrics", format)
	}
	return form, nil
}

// parameters reads a query in which each name is known, and stands once.
func parameters(rawQuery string) (spec.Values, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, fmt.Errorf("the query cannot be read: %w. Separate parameters with &, and write %% as %%25", err)
	}
	known := slices.Clone(ownParameters)
	for _, o := range spec.Options() {
		known = append(known, o.Name)
	}
	values := spec.Values{}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown parameter %q%s: choose from %s", name, spec.Suggest(name, known), strings.Join(known, ", "))
		}
		if n := len(query[name]); n > 1 {
			return nil, fmt.Errorf("%s is given %d times: give it once", name, n)
		}
		values[name] = query.Get(name)
	}
	return values, nil
}

// resolve lays the request's options over its module's, and those over the defaults.
func (s server) resolve(values spec.Values) (spec.Spec, error) {
	cfg := s.Config()
	var base spec.Spec
	if name := values["module"]; name != "" {
		var err error
		if base, err = cfg.Module(name); err != nil {
			return spec.Spec{}, err
		}
	}
	options := maps.Clone(values)
	maps.DeleteFunc(options, func(name, _ string) bool { return slices.Contains(ownParameters, name) })
	asked, err := spec.Parse(options)
	if err != nil {
		return spec.Spec{}, err
	}
	return asked.Over(base).Resolve(cfg.Defaults)
}

// fit cuts the probe's timeout to what the scrape leaves.
func (s server) fit(sp spec.Spec, r *http.Request) (spec.Spec, error) {
	budget, err := scrapeBudget(r)
	if err != nil || !budget.Set || s.Prober.Timeout(sp) <= budget.Value {
		return sp, err
	}
	scrape := r.Header.Get(scrapeTimeoutHeader)
	if budget.Value < shortestTimeout {
		return sp, fmt.Errorf("the scrape's timeout of %ss leaves no time for a probe: raise scrape_timeout", scrape)
	}
	sp.Timeout = budget
	if err := s.Prober.Check(sp); err != nil {
		return sp, fmt.Errorf("%w. That is what the scrape's timeout of %ss leaves: shorten the test, or raise scrape_timeout", err, scrape)
	}
	return sp, nil
}
