#include "top/view.h"

#include <curses.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "top/canvas.h"

#define ESCAPE 27
#define DELETE 127
#define CONTROL(letter) ((letter) - 'A' + 1)
#define FAR_AWAY (INT_MAX / 2)

void view_init(struct view *view, enum metric sort, const struct session_options *session)
{
    *view = (struct view){.stack = {.options = *session, .due_ns = INT64_MAX}};
    for (enum report_by by = 0; by < ARRAY_SIZE(view->grids); by++)
        view->grids[by] = grid_make(by, sort);
}

void view_release(struct view *view)
{
    fiber_stack_open(&view->stack, 0);
    for (size_t i = 0; i < ARRAY_SIZE(view->grids); i++)
        grid_release(&view->grids[i]);
    free(view->fiber_group);
}

struct grid *view_grid(struct view *view)
{
    return view->page < PAGE_FIBER ? &view->grids[view->page] : NULL;
}

/* Only the table that is shown has rows that may be read. */
void view_show(struct view *view, const struct snapshot *snapshot)
{
    view->snapshot = snapshot;
    if (view_grid(view))
        grid_fill(view_grid(view), snapshot);
}

static void turn_to(struct view *view, enum page page)
{
    if (page < PAGE_FIBER)
        fiber_stack_open(&view->stack, 0);
    if (view->page <= PAGE_FIBER)
        view->page_below = view->page;
    view->page = page;
    view->scroll = 0;
    view_show(view, view->snapshot);
}

static void open_row(struct view *view)
{
    struct grid *grid = view_grid(view);
    const struct row *row = grid ? grid_selected(grid) : NULL;

    if (!row || view->page == PAGE_WORKERS)
        return;
    grid_move_cursor(grid, 0);
    if (view->page == PAGE_GROUPS) {
        grid_show_group(&view->grids[PAGE_FIBERS], row);
        turn_to(view, PAGE_FIBERS);
        return;
    }
    free(view->fiber_group);
    view->fiber_group = row->name ? xstrdup(row->name) : NULL;
    fiber_stack_open(&view->stack, row->id);
    turn_to(view, PAGE_FIBER);
}

static void go_back(struct view *view)
{
    struct grid *grid = view_grid(view);

    if (grid && grid->filter[0]) {
        grid->filter[0] = '\0';
        view_show(view, view->snapshot);
    } else if (view->page > PAGE_FIBER) {
        turn_to(view, view->page_below);
    } else {
        turn_to(view, view->page == PAGE_FIBER ? PAGE_FIBERS : PAGE_GROUPS);
    }
}

static void toggle_page(struct view *view, enum page page)
{
    turn_to(view, view->page == page ? view->page_below : page);
}

/* Drawing keeps the scroll within the page. */
static void move_by(struct view *view, int rows)
{
    if (view_grid(view))
        grid_move_cursor(view_grid(view), rows);
    else
        view->scroll = abs(rows) == FAR_AWAY ? rows : view->scroll + rows;
}

/* Function keys become the characters that do the same. */
static wint_t as_character(wint_t key)
{
    static const struct {
        wint_t key, character;
    } likes[] = {
        {KEY_UP, 'k'},   {KEY_DOWN, 'j'},           {KEY_LEFT, '<'},           {KEY_RIGHT, '>'},
        {KEY_HOME, '^'}, {KEY_PPAGE, CONTROL('B')}, {KEY_NPAGE, CONTROL('F')}, {KEY_ENTER, '\n'},
        {KEY_END, '$'},  {KEY_BACKSPACE, DELETE},   {KEY_F(1), '?'},           {KEY_F(10), 'q'},
    };

    for (size_t i = 0; i < ARRAY_SIZE(likes); i++) {
        if (likes[i].key == key)
            return likes[i].character;
    }
    return 0;
}

static void type(struct view *view, struct grid *grid, wint_t key)
{
    size_t length = strlen(grid->filter);

    view->is_typing = key != '\n' && key != ESCAPE;
    if (key == '\n')
        return;
    if (key == ESCAPE || key == CONTROL('U')) {
        length = 0;
    } else if (key == DELETE || key == '\b') {
        while (length > 0 && (grid->filter[--length] & 0xc0) == 0x80)
            continue;
    } else if (iswprint(key) && (key < DELETE || canvas_has_utf8()) &&
               length + MB_CUR_MAX < sizeof grid->filter) {
        length += wcrtomb(grid->filter + length, (wchar_t)key, NULL);
    }
    grid->filter[length] = '\0';
    grid_unpin(grid);
    view_show(view, view->snapshot);
}

static void obey_in_table(struct view *view, struct grid *grid, wint_t key)
{
    if (key == '/') {
        view->is_typing = true;
    } else if (key == '<' || key == '>') {
        grid_move_sort(grid, key == '<' ? -1 : 1);
        view_show(view, view->snapshot);
    } else if (key == 'r') {
        grid->is_reversed = !grid->is_reversed;
        grid_unpin(grid);
        view_show(view, view->snapshot);
    }
}

/* 0 if the key is none that moves. */
static int rows_moved(const struct view *view, wint_t key)
{
    int direction = key == 'k' || key == '^' || key == CONTROL('B') ? -1 : 1;

    if (key == 'j' || key == 'k')
        return direction;
    if (key == '^' || key == '$')
        return direction * FAR_AWAY;
    return key == CONTROL('B') || key == CONTROL('F') ? direction * view->page_lines : 0;
}

static void obey(struct view *view, wint_t key)
{
    switch (key) {
    case 'q':
        view->wants_to_quit = true;
        break;
    case '\n':
        open_row(view);
        break;
    case ESCAPE:
    case DELETE:
    case '\b':
        go_back(view);
        break;
    case ' ':
    case 'p':
        view->is_paused = !view->is_paused;
        break;
    case 't':
        view->is_whole_run = !view->is_whole_run;
        break;
    case 'f':
        grid_show_group(&view->grids[PAGE_FIBERS], NULL);
        turn_to(view, PAGE_FIBERS);
        break;
    case 'g':
    case 'w':
        turn_to(view, key == 'g' ? PAGE_GROUPS : PAGE_WORKERS);
        break;
    case '!':
    case '?':
        toggle_page(view, key == '!' ? PAGE_FINDINGS : PAGE_HELP);
        break;
    case 's':
        if (view->page == PAGE_FIBER)
            fiber_stack_sample(&view->stack);
        break;
    case CONTROL('L'):
        clearok(curscr, true);
        break;
    default:
        if (rows_moved(view, key))
            move_by(view, rows_moved(view, key));
        else if (view_grid(view))
            obey_in_table(view, view_grid(view), key);
    }
}

bool view_take_key(struct view *view)
{
    struct grid *grid = view_grid(view);
    wint_t key;
    int kind = get_wch(&key);

    if (kind == ERR)
        return false;
    view->notice[0] = '\0';
    if (kind == KEY_CODE_YES)
        key = as_character(key);
    /* Arrows still move while a filter is typed. */
    if (grid && view->is_typing && (kind != KEY_CODE_YES || key == DELETE || key == '\n'))
        type(view, grid, key);
    else if (!view->is_typing || key != '?')
        obey(view, key);
    return true;
}
