# Turns the text of a --help into man macros. A line that ends with a colon is a heading. Under it, a line
# indented by two starts with a term, which two spaces end. Without `heading` it is the help of one command,
# whose headings and common options are left out.

function roff(text, words, count, i, out) {
	count = split(text, words, "\\")
	for (i = 1; i <= count; i++)
		out = out (i > 1 ? "\\e" : "") words[i]
	gsub(/-/, "\\-", out)
	gsub(/'/, "\\(aq", out)
	gsub(/`/, "\\(ga", out)
	sub(/^ +/, "", out)
	return out ~ /^\./ ? "\\&" out : out
}

function begin_paragraph(macro) {
	if (!at_heading || macro != ".PP")
		print macro
	at_heading = pending = skipping = 0
}

BEGIN { at_heading = 1 }

/^[Uu]sage: / {
	if (heading)
		print heading " SYNOPSIS"
	print "\\fB" roff(substr($0, 8))
	usage = 1
	next
}
usage && /^ / { print roff($0); next }
usage {
	usage = 0
	print (heading ? "\\fR\n" heading " DESCRIPTION" : "\\fR")
	at_heading = heading != ""
	pending = 1
}

/^$/ { pending = 1; next }

pending && /^[A-Z][a-z]+( \(.*\))?:$/ {
	if (heading) {
		print heading " " toupper(substr($1, 1, length($1) - (NF == 1)))
		at_heading = NF == 1
		if (NF > 1)
			print roff(substr($0, length($1) + 3, length($0) - length($1) - 4)) "."
	}
	next
}

/^  [^ ]/ {
	line = substr($0, 3)
	gap = index(line, "  ")
	term = gap ? substr(line, 1, gap - 1) : line
	if (!heading && term ~ /^(--socket PATH|-h, --help)$/) {
		skipping = 1
		next
	}
	begin_paragraph(".TP")
	print "\\fB" roff(term) "\\fR"
	if (gap)
		print roff(substr(line, gap))
	next
}

skipping && /^ / { next }
pending { begin_paragraph(".PP") }
{ print roff($0) }
