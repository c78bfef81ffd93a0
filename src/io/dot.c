// A tensor's autograd graph as Graphviz text. Data flows down the page, and an arrow shows the shape that it carries.
#include "autograd/route.h"

static int64_t saved_bytes(const rush_node *node) {
    int64_t bytes = 0;
    for (int i = 0; i < node->n_saved; i++) {
        const rush_tensor *t = node->saved[i].data;
        bytes += t && !t->is_number && !node->saved[i].packer ? t->numel * (int64_t)rush_element_size(t) : 0;
    }
    return bytes;
}

static void draw_tensor(rush_buffer *out, int id, const char *role, const rush_tensor *t) {
    rush_buffer_printf(out, "  n%d [label=\"%s\\n%s %s\", shape=ellipse];\n", id, role, RUSH_DTYPE(t), RUSH_SHAPE(t));
}

static void draw_node(rush_buffer *out, const rush_route *route, int id) {
    const rush_node *node = rush_stop_at(route, id)->node;
    rush_short_text name = rush_node_name(node);
    rush_buffer_printf(out, "  n%d [label=\"", id);
    for (const char *c = name.text; *c; c++) rush_buffer_printf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    if (node->released) rush_buffer_printf(out, "\\nsaved tensors freed");
    else if (saved_bytes(node)) rush_buffer_printf(out, "\\nsaves %" PRId64 " bytes", saved_bytes(node));
    rush_buffer_printf(out, "\"];\n");
    for (int i = 0; i < node->n_in; i++) {
        int source = rush_find_stop(route, &node->edges[i]);
        if (source >= 0)
            rush_buffer_printf(out, "  n%d -> n%d [label=\" %s\"];\n", source, id, RUSH_SHOW(node->edges[i].shape));
    }
}

const char *rush_graph_dot(rush_tensor *t) {
    if (rush_pending() || !RUSH_CHECK(t, RUSH_VALUE_ERROR, "graph_dot: the tensor is NULL")) return "";
    rush_edge root = rush_edge_to(t);
    rush_route route;
    rush_buffer out = {0};
    int count = rush_find_route(&route, &root, 1, NULL, 0) ? (int)(route.stops.size / sizeof(rush_stop)) : 0;
    rush_buffer_printf(&out,
                       "digraph autograd {\n  node [shape=box, fontname=monospace];\n  edge [fontname=monospace];\n");
    for (int id = 0; id < count; id++) {
        if (rush_stop_at(&route, id)->leaf) draw_tensor(&out, id, "leaf", rush_stop_at(&route, id)->leaf);
        else draw_node(&out, &route, id);
    }
    if (!root.leaf) draw_tensor(&out, count, "result", t);
    if (root.node) rush_buffer_printf(&out, "  n0 -> n%d;\n", count);
    rush_buffer_printf(&out, "}\n");
    rush_free_route(&route);
    return rush_finish_text(&out, "");
}
