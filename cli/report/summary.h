/* The report as one JSON object, from which the text and the page are made too. */
#pragma once

#include "report/layers.h"

json_t *summarise(const struct records *records, const struct layer_totals *totals, int slowest,
                  size_t most_layers);

void print_summary(const json_t *summary);

/* Adds the timelines to the summary. */
void write_page(const char *path, json_t *summary, const struct records *records);
