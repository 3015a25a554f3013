package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/internal/foreign"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/contract"
	"github.com/fabric-exporter/fabric_exporter/test/manual"
)

func model() *kingpin.ApplicationModel {
	app, _, _ := declare(io.Discard, io.Discard)
	return app.Model()
}

// parse reads a command line, and runs nothing.
func parse(args ...string) error {
	app, _, _ := declare(io.Discard, io.Discard)
	_, _, err := cli.Parse(app.Terminate(nil), args)
	return err
}

func repeatable(value kingpin.Value) bool {
	v, ok := value.(interface{ IsCumulative() bool })
	return ok && v.IsCumulative()
}

func synopsis(command *kingpin.CmdModel) string {
	text := command.Name
	if command.Default {
		text = "[" + text + "]"
	}
	for _, arg := range command.Args {
		word := strings.ToUpper(arg.Name)
		if repeatable(arg.Value) {
			word += "..."
		}
		if !arg.Required {
			word = "[" + word + "]"
		}
		text += " " + word
	}
	return text
}

func TestContractOfCommands(t *testing.T) {
	var lines []string
	for _, command := range model().Commands {
		lines = append(lines, synopsis(command))
		if command.Name == "probe" { // what the first release required may now be left out
			lines = append(lines, strings.NewReplacer("[", "", "]", "").Replace(synopsis(command)))
		}
	}
	contract.Check(t, contract.Command, lines)
}

func TestContractOfFlags(t *testing.T) {
	var lines []string
	list := func(command string, flag *kingpin.FlagModel) {
		line := command + " --" + flag.Name
		if !flag.IsBoolFlag() {
			line += " VALUE"
		}
		if repeatable(flag.Value) {
			line += "..."
		}
		if value := strings.Join(flag.Default, ","); value != "" {
			line += ", by default " + value
		}
		if lines = append(lines, line); flag.Short != 0 {
			lines = append(lines, fmt.Sprintf("%s -%c for --%s", command, flag.Short, flag.Name))
		}
	}
	app := model()
	for _, flag := range app.Flags {
		list("*", flag)
	}
	for _, command := range app.Commands {
		for _, flag := range command.Flags {
			list(command.Name, flag)
		}
	}
	// Other tools' flags are promised too, but for those that are known only to be refused.
	for _, flag := range foreign.Accepted() {
		value := map[bool]string{true: " VALUE"}[flag.TakesValue]
		if flag.Long != "" {
			lines = append(lines, "probe --"+flag.Long+value)
		}
		if flag.Short != 0 {
			lines = append(lines, fmt.Sprintf("probe -%c%s", flag.Short, value))
		}
	}
	contract.Check(t, contract.Flag, lines)
}

func flagTable(flags []*kingpin.FlagModel) string {
	table := "| Flag | Default | Meaning |\n|---|---|---|\n"
	for _, flag := range flags {
		if flag.Hidden {
			continue
		}
		name, value := "--"+flag.Name, strings.Join(flag.Default, ",")
		switch {
		case flag.IsBoolFlag() && value == "true":
			name, value = "--[no-]"+flag.Name, "on"
		case flag.IsBoolFlag():
			value = ""
		case value != "":
			name, value = name+" "+cmp.Or(flag.PlaceHolder, "VALUE"), "`"+value+"`"
		default:
			name += " " + cmp.Or(flag.PlaceHolder, "VALUE")
		}
		if name = "`" + name + "`"; flag.Short != 0 {
			name += fmt.Sprintf(" (`-%c`)", flag.Short)
		}
		table += contract.Row(name, value, flag.Help)
	}
	return table
}

func TestReferenceOfFlags(t *testing.T) {
	app := model()
	page := "# Commands and flags\n\nEvery command takes these, and exits 2 if its command line is wrong.\n\n" + flagTable(app.Flags)
	for _, command := range app.Commands {
		page += fmt.Sprintf("\n## %s\n\n`%s %s`\n\n%s\n\n", command.Name, name, synopsis(command), command.Help)
		for _, arg := range command.Args {
			page += fmt.Sprintf("`%s`: %s\n\n", strings.ToUpper(arg.Name), arg.Help)
		}
		flags := command.Flags
		if command.Name == "probe" {
			page += "Each [option](options.md) is a flag too, and so are many of [perftest's spellings](migrating.md).\n\n"
			flags = slices.DeleteFunc(flags, func(flag *kingpin.FlagModel) bool {
				return slices.ContainsFunc(spec.Options(), func(o spec.Option) bool { return o.Flag() == flag.Name })
			})
		}
		page += flagTable(flags)
	}
	contract.Reference(t, "flags.md", page)
}

func TestTheManualsCommandLinesParse(t *testing.T) {
	commands := manual.Commands(manual.Pieces(t), name)
	for _, c := range commands {
		err := parse(c.Args...)
		if err != nil && c.Inline && strings.HasPrefix(err.Error(), "required argument") {
			err = parse(append(c.Args, "b")...) // a sentence may leave the target out
		}
		if err != nil {
			t.Errorf("%s: %v", c, err)
		}
	}
	if len(commands) < 40 {
		t.Errorf("only %d command lines were found", len(commands))
	}
}
