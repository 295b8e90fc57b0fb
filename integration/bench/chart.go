package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"math"
	"slices"
	"time"

	"github.com/shardmysql/shardmysql/integration/internal/testkit"
)

// The chart's size, and the plot's edges within it.
const (
	chartWidth, chartHeight                  = 850, 400
	plotLeft, plotRight, plotTop, plotBottom = 70, 590, 50, 345
)

type chartLine struct{ lane, label, colour string }

var chartLines = []chartLine{
	{proxy, "proxy", "#8250df"},
	{plain, "paging=plain", "#cf222e"},
	{unsharded, "one unsharded MySQL", "#57606a"},
	{ours, "shardmysql, cold jump", "#0969da"},
	{nextPageLane, "shardmysql, next page", "#1a7f37"},
	{recent, "paging=recent, cold jump", "#80ccff"},
	{recentNextPageLane, "paging=recent, next page", "#6fdd8b"},
}

// depthChart draws time, on a logarithmic scale, against offset as SVG. It
// returns nil unless at least two depths were measured.
func depthChart(title string, outcomes []outcome) []byte {
	var depths []outcome
	lowest, highest := math.Inf(1), math.Inf(-1) // powers of ten of nanoseconds
	for _, o := range outcomes {
		if !o.charted || len(o.lanes) == 0 {
			continue
		}
		depths = append(depths, o)
		for _, l := range o.lanes {
			power := math.Log10(float64(l.median()))
			lowest, highest = min(lowest, math.Floor(power)), max(highest, math.Floor(power)+1)
		}
	}
	if len(depths) < 2 {
		return nil
	}
	deepest := depths[len(depths)-1].offset
	x := func(offset int) float64 { return plotLeft + (plotRight-plotLeft)*float64(offset)/float64(deepest) }
	y := func(d time.Duration) float64 {
		return plotBottom - (plotBottom-plotTop)*(math.Log10(float64(d))-lowest)/(highest-lowest)
	}

	var svg bytes.Buffer
	text := func(x, y float64, attributes, content string) {
		fmt.Fprintf(&svg, "<text x=\"%.1f\" y=\"%.1f\" %s>%s</text>\n", x, y, attributes, html.EscapeString(content))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#24292f">
<rect width="100%%" height="100%%" fill="white"/>
`, chartWidth, chartHeight)
	text(plotLeft, 28, `font-size="16" font-weight="bold"`, title)
	for power := lowest; power <= highest; power++ {
		d := time.Duration(math.Pow(10, power))
		fmt.Fprintf(&svg, "<path d=\"M%d %.1f H%d\" stroke=\"#d0d7de\"/>\n", plotLeft, y(d), plotRight)
		text(plotLeft-8, y(d)+4, `text-anchor="end"`, formatTime(d))
	}
	for third := range 4 {
		offset := deepest * third / 3
		text(x(offset), plotBottom+20, `text-anchor="middle"`, testkit.Thousands(offset))
	}
	text((plotLeft+plotRight)/2, plotBottom+42, `text-anchor="middle"`, "OFFSET")

	end := depths[len(depths)-1]
	lines := slices.DeleteFunc(slices.Clone(chartLines), func(line chartLine) bool { return end.lane(line.lane) == nil })
	slices.SortFunc(lines, func(a, b chartLine) int { return cmp.Compare(end.lane(b.lane).median(), end.lane(a.lane).median()) })
	legendY := float64(plotTop + 4)
	for _, line := range lines {
		last := end.lane(line.lane)
		var points []byte
		for _, o := range depths {
			px, py := x(o.offset), y(o.lane(line.lane).median())
			points = fmt.Appendf(points, "%.1f,%.1f ", px, py)
			fmt.Fprintf(&svg, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\" fill=%q/>\n", px, py, line.colour)
		}
		fmt.Fprintf(&svg, "<polyline points=%q fill=\"none\" stroke=%q stroke-width=\"2\"/>\n", points, line.colour)
		// A label stands beside its line's end, unless the one above is in the way.
		legendY = max(legendY, y(last.median())+4)
		text(plotRight+10, legendY, fmt.Sprintf("fill=%q", line.colour), line.label+": "+formatTime(last.median()))
		legendY += 16
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
