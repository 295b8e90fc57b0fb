package testkit

import (
	"fmt"
	"io"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// ProgressBar returns an [OrdersSpec.Progress] that draws a bar.
func ProgressBar(out io.Writer, title string) func(done, total int) {
	var bar *progressbar.ProgressBar
	return func(done, total int) {
		if bar == nil {
			bar = progressbar.NewOptions(total,
				progressbar.OptionSetWriter(out),
				progressbar.OptionSetDescription(title),
				progressbar.OptionSetPredictTime(false),
				progressbar.OptionShowElapsedTimeOnFinish(),
				progressbar.OptionOnCompletion(func() { fmt.Fprintln(out) }))
		}
		_ = bar.Set(done) // loading goes on without a terminal
	}
}

// Thousands formats a number as 1,234,567.
func Thousands[N int | int64 | uint64](n N) string {
	return message.NewPrinter(language.English).Sprint(n)
}
