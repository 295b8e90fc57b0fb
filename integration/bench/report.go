package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// table is a Markdown table that lines up although it is printed row by row.
// A negative width aligns to the left.
type table []struct {
	title string
	width int
}

var (
	laneTable = table{
		{"workload", -15}, {"contender", -14}, {"runs", 5}, {"median", 9}, {"spread", 6}, {"/ mysql", 7},
		{"rows sent", 11}, {"rows read", 11}, {"statements", 10}, {"rounds", 6}, {"allocations", 11}, {"heap MB", 7}, {"technique", -14},
	}
	targetTable = table{{"workload", -15}, {"contender", -10}, {"figure", -27}, {"measured", 8}, {"target", 6}, {"", -6}}
)

func (t table) printHeader(out io.Writer) {
	titles, rules := make([]string, len(t)), make([]string, len(t))
	for i, column := range t {
		titles[i] = column.title
		if column.width < 0 {
			rules[i] = strings.Repeat("-", -column.width)
		} else {
			rules[i] = strings.Repeat("-", column.width-1) + ":"
		}
	}
	t.printRow(out, titles...)
	t.printRow(out, rules...)
}

func (t table) printRow(out io.Writer, cells ...string) {
	for i, column := range t {
		fmt.Fprintf(out, "| %*s ", column.width, cells[i])
	}
	fmt.Fprintln(out, "|")
}

func printHeader(out io.Writer) {
	fmt.Fprint(out, "The spread is the distance between the quartiles over the median. Counts are for one run,\n"+
		"and take in whatever the driver did in the background meanwhile, such as checking the schema.\n\n")
	laneTable.printHeader(out)
}

func printOutcome(out io.Writer, o outcome) {
	for _, l := range o.lanes {
		if len(l.times) == 0 {
			continue
		}
		var spread, ratio, sent, read, statements, rounds string
		if len(l.times) > 1 {
			spread = fmt.Sprintf("%.0f%%", 100*float64(l.quantile(0.75)-l.quantile(0.25))/float64(l.median()))
		}
		if base := o.lane(unsharded); base != nil && l.name != firstPageLane {
			ratio = significant(l.over(base))
		}
		if l.con.user != "" {
			sent, read = testkit.Thousands(l.counters.RowsSent), testkit.Thousands(l.counters.RowsRead)
			statements = testkit.Thousands(l.counters.Statements)
		}
		if l.rounds > 0 {
			rounds = strconv.Itoa(l.rounds)
		}
		laneTable.printRow(out, o.name, l.name, strconv.Itoa(len(l.times)), formatTime(l.median()), spread, ratio,
			sent, read, statements, rounds, testkit.Thousands(l.allocs), fmt.Sprintf("%.1f", megabytes(l.peakHeap)), l.technique)
	}
}

func printTargets(out io.Writer, outcomes []outcome) {
	targetTable.printHeader(out)
	for _, o := range outcomes {
		printTarget := func(l *lane, figure string, measured, limit float64) {
			goal, verdict := fmt.Sprint(limit), "met"
			if limit == noLimit {
				goal, verdict = "none", ""
			} else if measured > limit {
				verdict = "MISSED"
			}
			targetTable.printRow(out, o.name, l.name, figure, significant(measured), goal, verdict)
		}
		for _, t := range o.targets {
			if l, base := o.lane(t.of), o.lane(t.against); l != nil && base != nil {
				printTarget(l, "time over "+t.against, l.over(base), t.limit)
			}
		}
		if our := o.lane(ours); our != nil && o.heapLimit > 0 {
			printTarget(our, "peak heap, MB", megabytes(our.peakHeap), megabytes(o.heapLimit))
		}
		if our := o.lane(ours); our != nil && o.readLimit > 0 {
			printTarget(our, "rows read", float64(our.counters.RowsRead), float64(o.readLimit))
		}
	}
}

func printNotes(out io.Writer, outcomes []outcome) {
	gap := "\n"
	for _, o := range outcomes {
		for _, note := range o.notes {
			fmt.Fprintf(out, "%s- %s: %s\n", gap, o.name, note)
			gap = ""
		}
	}
}

// over returns the ratio of two lanes' median times.
func (l *lane) over(base *lane) float64 { return float64(l.median()) / float64(base.median()) }

func megabytes(bytes uint64) float64 { return float64(bytes) / (1 << 20) }

// significant formats a number with three significant digits and no exponent.
func significant(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func formatTime(d time.Duration) string {
	if d >= time.Second {
		return significant(d.Seconds()) + " s"
	}
	return significant(d.Seconds()*1000) + " ms"
}
