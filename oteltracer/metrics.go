package oteltracer

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/shardmysql/shardmysql"
)

// ObserveStats reports a connector's Stats as metrics, until the registration
// is undone. The attributes tell one connector from another.
func ObserveStats(provider metric.MeterProvider, connector *shardmysql.Connector, attrs ...attribute.KeyValue) (metric.Registration, error) {
	m := &instruments{meter: provider.Meter(scope)}
	var (
		calls      = m.counter("calls", "{call}", "Statements that the program ran")
		failures   = m.counter("errors", "{call}", "Statements that failed or were refused")
		techniques = m.counter("techniques", "{call}", "Statements that succeeded, by technique")
		hits       = m.counter("bookmark.hits", "{page}", "Pages found from a known position")
		misses     = m.counter("bookmark.misses", "{page}", "Pages that had to be searched for")
		rounds     = m.counter("rounds", "{round}", "Waits for servers")
		statements = m.counter("statements", "{statement}", "Statements sent to servers")
		moved      = m.counter("rows.moved", "{row}", "Rows that came from servers")
		returned   = m.counter("rows.returned", "{row}", "Rows that the program read")
		waits      = m.counter("waits", "{wait}", "Waits for the budget of connections")
		timeouts   = m.counter("wait.timeouts", "{wait}", "Waits for the budget that timed out")
		waited     = m.seconds("wait.time", "Time spent waiting for the budget")
		waiting    = m.level("waiting", "{call}", "Statements that wait for the budget now")
		open       = m.level("connections", "{connection}", "Connections, by source and state")
	)
	if m.err != nil {
		return nil, m.err
	}
	common := metric.WithAttributes(attrs...)
	return m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		s := connector.Stats()
		observe := func(instrument metric.Int64Observable, value int64, own ...attribute.KeyValue) {
			o.ObserveInt64(instrument, value, common, metric.WithAttributes(own...))
		}
		observe(calls, s.Calls)
		observe(failures, s.Errors)
		observe(hits, s.BookmarkHits)
		observe(misses, s.BookmarkMisses)
		observe(rounds, s.Rounds)
		observe(statements, s.Statements)
		observe(moved, s.RowsMoved)
		observe(returned, s.RowsReturned)
		observe(waits, s.Waits)
		observe(timeouts, s.WaitTimeouts)
		observe(waiting, int64(s.Waiting))
		o.ObserveFloat64(waited, s.Waited.Seconds(), common)
		for technique, count := range s.Techniques {
			observe(techniques, count, attribute.String("technique", technique))
		}
		for _, source := range s.Sources {
			name := attribute.String("source", source.Name)
			observe(open, int64(source.Idle), name, attribute.String("state", "idle"))
			observe(open, int64(source.Open-source.Idle), name, attribute.String("state", "used"))
		}
		return nil
	}, m.all...)
}

// instruments makes instruments, and gathers them and their errors.
type instruments struct {
	meter metric.Meter
	all   []metric.Observable
	err   error
}

const prefix = "shardmysql."

func (m *instruments) keep(instrument metric.Observable, err error) {
	m.all, m.err = append(m.all, instrument), errors.Join(m.err, err)
}

func (m *instruments) counter(name, unit, description string) metric.Int64Observable {
	instrument, err := m.meter.Int64ObservableCounter(prefix+name, metric.WithUnit(unit), metric.WithDescription(description))
	m.keep(instrument, err)
	return instrument
}

func (m *instruments) level(name, unit, description string) metric.Int64Observable {
	instrument, err := m.meter.Int64ObservableUpDownCounter(prefix+name, metric.WithUnit(unit), metric.WithDescription(description))
	m.keep(instrument, err)
	return instrument
}

func (m *instruments) seconds(name, description string) metric.Float64Observable {
	instrument, err := m.meter.Float64ObservableCounter(prefix+name, metric.WithUnit("s"), metric.WithDescription(description))
	m.keep(instrument, err)
	return instrument
}
