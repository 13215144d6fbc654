package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// outputFormat is the value of -o.
type outputFormat string

const (
	outputText outputFormat = "text"
	outputJSON outputFormat = "json"
)

func (f *outputFormat) String() string { return string(*f) }
func (*outputFormat) Type() string     { return "format" }

func (f *outputFormat) Set(value string) error {
	if value != string(outputText) && value != string(outputJSON) {
		return fmt.Errorf("%q is not a format; the formats are text and json", value)
	}
	*f = outputFormat(value)
	return nil
}

func (a *app) outputFlag(command *cobra.Command) {
	command.Flags().VarP(&a.output, "output", "o", "print as text (the default) or json")
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{string(outputText), string(outputJSON)}, cobra.ShellCompDirectiveNoFileComp))
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printText prints nothing with -o json.
func (a *app) printText(text string) {
	if a.output != outputJSON {
		a.printf("%s", text)
	}
}

// printResult prints a command's result: as JSON with -o json, and otherwise as that text.
func printResult[T any](a *app, result T, text string) error {
	if a.output == outputJSON {
		return printJSON(a.stdout, result)
	}
	a.printf("%s", text)
	return nil
}
