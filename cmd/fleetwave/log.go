package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/text"
)

// storyHandler writes one line for each event, led by its placement, so that the log reads as the rollout's story.
type storyHandler struct {
	out        *log.Logger
	attributes []slog.Attr
}

func newLogger(out io.Writer, format string) *slog.Logger {
	if format == "json" {
		return slog.New(slog.NewJSONHandler(out, nil))
	}
	return slog.New(storyHandler{out: log.New(out, "", 0)})
}

func (storyHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (h storyHandler) WithGroup(string) slog.Handler                  { return h }

func (h storyHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	return storyHandler{h.out, slices.Concat(h.attributes, attributes)}
}

func (h storyHandler) Handle(_ context.Context, r slog.Record) error {
	message, rest := r.Message, ""
	r = r.Clone()
	r.AddAttrs(h.attributes...)
	for attribute := range r.Attrs {
		switch value := attribute.Value.String(); {
		case attribute.Key == "placement":
			message = value + ": " + message
		case value == "" || attribute.Key == "run" && strings.Contains(r.Message, value):
		case strings.ContainsAny(value, ` "=`):
			rest += " " + attribute.Key + "=" + strconv.Quote(value)
		default:
			rest += " " + attribute.Key + "=" + value
		}
	}
	if rest != "" {
		message += " " + rest
	}
	return h.out.Output(0, fmt.Sprintf("%s %-4s %s", timeText(r.Time), r.Level, text.Line(message)))
}
