#include "tools/report/html/page.h"

#include "base/error.h"
#include "tools/checked_api.h"
#include "tools/formats/escape.h"
#include "tools/formats/readable.h"
#include "tools/report/variant_rows.h"

#define COLOURS 8

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1b2230;--soft:#5d6778;--line:#dfe3ea;--page:#f5f6f9;"
    "--card:#fff;--none:#e4e7ec;--stall:#c8321f}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6e9ef;--soft:#9aa4b5;--line:#323a48;"
    "--page:#12161d;--card:#1b212b;--none:#2c333f;--stall:#ff7a66}}\n"
    "body{margin:0 auto;padding:28px 20px 56px;max-width:980px;background:var(--page);"
    "color:var(--ink);font:15px/1.45 system-ui,sans-serif;overflow-wrap:anywhere}\n"
    "h1{margin:0;font-size:26px}h2{margin:34px 0 2px;font-size:19px}h3{margin:0 0 "
    "6px;font-size:15px}"
    "p{margin:2px 0 12px;color:var(--soft)}h3 small{margin-left:8px;font-size:13px;font-weight:400;"
    "color:var(--soft)}\n"
    ".card{margin:10px 0;padding:14px 16px;border:1px solid var(--line);border-radius:8px;"
    "background:var(--card)}.card>p:last-child{margin-bottom:0}\n"
    ".tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(140px,1fr));gap:10px;"
    "margin-top:16px}.tiles .card{margin:0;color:var(--soft);font-size:13px}"
    ".tiles b{display:block;color:var(--ink);font-size:24px}\n"
    "code,td.c{font:13px/1.55 ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace}"
    ".paste{display:block;margin:6px 0;padding:8px 10px;border-radius:6px;background:var(--page);"
    "user-select:all}\n"
    ".scroll{overflow-x:auto}table{width:100%;border-collapse:collapse;font-size:14px}"
    "td,th{padding:4px 16px 4px 0;text-align:left;vertical-align:baseline}"
    "tr+tr td{border-top:1px solid var(--line)}th{color:var(--soft);font-weight:600}"
    "td.l+td.c{min-width:30ch}td.l{width:1%;color:var(--soft)}.l,.r,th{white-space:nowrap}"
    ".r{text-align:right;font-variant-numeric:tabular-nums}\n"
    "summary{cursor:pointer;color:var(--soft);font-size:14px}\n"
    "svg{display:block;width:100%;height:auto}svg text{fill:var(--soft);font-size:12px}"
    ".grid{stroke:var(--line)}.dot{fill:currentColor;fill-opacity:.75}"
    ".area{fill:currentColor;opacity:.24;shape-rendering:crispEdges}"
    ".call{fill:currentColor;stroke:var(--card);stroke-width:.8}"
    ".stall{stroke:var(--stall);fill:var(--card);stroke-width:1.5}line.stall{stroke-opacity:.35}"
    "svg text.flag{fill:var(--stall);font-size:11px;font-weight:600}\n"
    ".key{display:inline-block;margin:4px 18px 0 0;font-size:13px}"
    "i{display:inline-block;width:11px;height:11px;margin-right:7px;border-radius:3px;"
    "background:currentColor}\n"
    ".v0{color:#2f6fdf}.v1{color:#e08a00}.v2{color:#14a078}.v3{color:#b455d0}.v4{color:#18a8cf}"
    ".v5{color:#d9568a}.v6{color:#8a9a18}.v7{color:#96643c}.miss{color:var(--stall)}"
    ".outside{color:var(--none)}.area.outside{opacity:1}\n";

text page_begin(const char *title, const char *subtitle)
{
    text page = {.owner = scratch()};
    const char *shown = html_escape(title ? title : "dimguard");
    text_format(&page,
                "<!doctype html>\n<html lang=en><head><meta charset=utf-8>\n"
                "<meta name=viewport content=\"width=device-width,initial-scale=1\">\n"
                "<meta http-equiv=Content-Security-Policy "
                "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                "<title>%s</title>\n<style>\n%s</style></head><body>\n<h1>%s</h1>\n<p>%s</p>\n",
                shown, style, shown, html_escape(subtitle));
    return page;
}

void page_heading(text *page, const char *heading, const char *explanation)
{
    text_format(page, "<h2>%s</h2>\n<p>%s</p>\n", html_escape(heading), html_escape(explanation));
}

const char *page_end(text *page)
{
    text_add(page, "<p>Made by dimguard " DG_VERSION "</p>\n</body></html>\n");
    return text_string(page);
}

const char *variant_class(int variant)
{
    return format("v%d", variant % COLOURS);
}

void page_guards(text *page, dg_function *function)
{
    int count = function_stats(function).variants;
    page_heading(page, "Guards", format_coverage(count, function_coverage(function)));
    for (int id = 0; id < count; id++) {
        view shown = {.rows.columns = "lcp", .is_page = true, .shows_all = true};
        view_variant(&shown, function, id);
        text_format(page, "<div class=card><h3><i class=%s></i>Variant %d</h3>\n",
                    variant_class(id), id);
        table_write_html(&shown.rows, page);
        text_add(page, "</div>\n");
    }
}
