/* Kernels made of maps, reductions of rows and matmuls. Neighbouring threads take neighbouring
 * elements. A block runs each stage over its tile in turn, with a barrier between them. */
#include "codegen/nvptx/schedule.h"

#include "base/error.h"
#include "base/integer.h"

#define VECTOR_LANES 4
#define LONGEST_WARP_ROW 1024

/* With fewer rows than this, a warp for each would leave most of a GPU idle. */
#define FEWEST_WARP_ROWS 256

/* Whether its elements can be computed side by side without masks or scalar code. */
static bool suits_vectors(lowering *lower, map *seen, const fused_node *node)
{
    bool is_scalar_code =
        node->op == IR_SIN || node->op == IR_COS || node->op == IR_REM || node->dtype == DG_FLOAT64;
    if (node->op == IR_CONCAT || node->op == IR_PAD || node->is_strided || is_scalar_code)
        return false;
    for (int i = 0; i < node->operand_count; i++) {
        const fused_node *operand = node->operands[i];
        void **visit = map_at_pointer(lower->arena, seen, operand);
        if (*visit || operand->storage != STORAGE_NONE || !operand->is_live)
            continue;
        *visit = seen;
        if (!suits_vectors(lower, seen, operand))
            return false;
    }
    return true;
}

static bool pass_suits_vectors(const pass *loops)
{
    lowering *lower = &loops->plan->lower;
    const fused_node *source = loops->reduced ? loops->reduced->operands[0] : NULL;
    return (!loops->mapped || suits_vectors(lower, &(map){0}, loops->mapped)) &&
           (!source || source->storage != STORAGE_NONE || suits_vectors(lower, &(map){0}, source));
}

static int pass_lanes(const pass *loops)
{
    bool fills_vectors = sym_known_divisor(pass_columns(loops)) % VECTOR_LANES == 0;
    return fills_vectors && pass_suits_vectors(loops) ? VECTOR_LANES : 1;
}

static void emit_vector(pass *loops, loop_value *first_lane, int lanes)
{
    span columns = {pass_columns(loops), .first = loops->plan->columns.first};
    tile_emit_vector(&loops->plan->lower, columns, first_lane, lanes, pass_emit_elements, loops);
}

/* Emits the vector with that number, among those of the axes from `first_axis` on. */
static void emit_numbered_vector(pass *loops, int first_axis, sym number, int lanes)
{
    lowering *lower = &loops->plan->lower;
    sym lines = shape_span(loops->domain, first_axis, loops->flat);
    if (!sym_is(lines, 1)) {
        sym vectors = sym_div(pass_columns(loops), sym_const(lanes));
        loop_value *line = lower_scalar(lower, sym_div_positive(number, vectors));
        position_unflatten(&loops->place, loops->domain, first_axis, loops->flat,
                           lower_bind(lower, "line", line, lines));
        number = sym_mod_positive(number, vectors);
    }
    emit_vector(loops, loop_with_int(lower->fn, LOOP_MUL, lower_scalar(lower, number), lanes),
                lanes);
}

/* One long line of any length: whole vectors, and the last thread takes what is left. */
static sym emit_line_with_tail(pass *loops)
{
    lowering *lower = &loops->plan->lower;
    loop_function *fn = lower->fn;
    sym columns = pass_columns(loops);
    sym tasks;
    sym item = team_take_item(lower, 1, sym_ceil_div(columns, sym_const(VECTOR_LANES)), &tasks);
    loop_value *first = loop_with_int(fn, LOOP_MUL, lower_scalar(lower, item), VECTOR_LANES);
    loop_value *end = lower_scalar(lower, columns);
    loop_value *next = loop_with_int(fn, LOOP_ADD, first, VECTOR_LANES);
    loop_if(fn, loop_binary(fn, LOOP_LE, next, end));
    emit_vector(loops, first, VECTOR_LANES);
    loop_end(fn);
    loop_if(fn, loop_binary(fn, LOOP_LT, end, next));
    emit_vector(loops, loop_for(fn, LOOP_SERIAL, first, end, 1), 1);
    thread_loop_end(fn);
    loop_end(fn);
    return tasks;
}

static sym emit_map(schedule *plan, const fused_stage *stage)
{
    pass loops = pass_new(plan, stage, stage);
    sym lines = shape_span(loops.domain, 0, loops.flat);
    sym columns = pass_columns(&loops);
    int lanes = pass_lanes(&loops);
    if (lanes == 1 && sym_is(lines, 1) && sym_range_of(columns).max > RT_GPU_THREADS &&
        pass_suits_vectors(&loops))
        return emit_line_with_tail(&loops);
    sym tasks;
    sym count = sym_mul(lines, sym_div(columns, sym_const(lanes)));
    emit_numbered_vector(&loops, 0, team_take_item(&plan->lower, 1, count, &tasks), lanes);
    loop_end(plan->lower.fn);
    return tasks;
}

static void emit_row(pass *loops, int team, int lanes)
{
    schedule *plan = loops->plan;
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    loop_value *member = team_member(fn, team);
    if (plan->tiles.splits_columns) {
        loop_value *first = loop_fma(fn, member, loop_index(fn, lanes), plan->columns.begin);
        emit_vector(loops, thread_loop(fn, first, plan->columns.end, team * lanes), lanes);
    } else {
        sym vectors = sym_mul(shape_span(loops->domain, loops->split, loops->flat),
                              sym_div(pass_columns(loops), sym_const(lanes)));
        if (loops->reduced)
            loops->total = accumulator_new(lower, loops->reduced, lanes,
                                           sym_ceil_div(vectors, sym_const(team)));
        loop_value *number = thread_loop(fn, member, lower_scalar(lower, vectors), team);
        emit_numbered_vector(loops, loops->split, lower_bind(lower, "vector", number, vectors),
                             lanes);
    }
    thread_loop_end(fn);
}

/* One stage, or a map and the reduction that it feeds. A team of threads takes each row. */
static void emit_pass(schedule *plan, const fused_stage *first, const fused_stage *last, int team)
{
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    pass loops = pass_new(plan, first, last);
    int lanes = pass_lanes(&loops);
    if (plan->tiles.splits_columns)
        team = (int)int_min(team, PRODUCT_TILE / lanes);
    pass_make_room(plan, first, last);

    loop_value *own = loop_binary(fn, LOOP_ADD, plan->rows.begin, team_number(fn, team));
    sym row = lower_bind(lower, "row", thread_loop(fn, own, plan->rows.end, RT_GPU_THREADS / team),
                         plan->rows.extent);
    row = tile_enter_row(plan, row);
    position_unflatten(&loops.place, loops.domain, 0, loops.split, row);
    emit_row(&loops, team, lanes);
    if (loops.reduced) {
        loop_value *total = team_reduce(fn, team, loops.total.combine,
                                        accumulator_across_lanes(lower, &loops.total));
        loop_if(fn, loop_with_int(fn, LOOP_EQ, team_member(fn, team), 0));
        pass_store_reduction(&loops, row, total);
        loop_end(fn);
    }
    thread_loop_end(fn);
}

/* How many threads take a row, in a kernel without a matmul. */
static int choose_team(const fused_kernel *kernel)
{
    for (int i = 0; i < kernel->stages.count; i++) {
        const shape *domain = kernel->stages.items[i]->domain;
        sym_range length =
            sym_range_of(shape_span(domain, shape_split(domain, kernel->rows), domain->rank));
        bool has_few = sym_range_of(kernel->rows).max < FEWEST_WARP_ROWS;
        if ((has_few ? length.max : length.min) > LONGEST_WARP_ROW)
            return RT_GPU_THREADS;
    }
    return WARP_THREADS;
}

/* Attention keeps whole rows of scores, so it takes fewer at a time. */
static tiling choose_product_tiling(const fused_node *product, bool is_alone)
{
    tiling tiles = tiling_of_product(product);
    bool is_tall = is_alone && sym_range_of(tiles.rows).max > PRODUCT_TILE / 2;
    tiles.row_block = sym_const(is_tall ? PRODUCT_TILE : PRODUCT_TILE / 2);
    tiles.splits_columns = is_alone;
    tiles.column_block = sym_const(PRODUCT_TILE);
    return tiles;
}

static sym emit_stages(schedule *plan, const gpu_target *target, const fused_kernel *kernel)
{
    int count = kernel->stages.count;
    const fused_node *product = kernel->stages.items[count - 1]->node->product;
    int team = product ? WARP_THREADS : choose_team(kernel);
    plan->tiles = product ? choose_product_tiling(product, count == 1)
                          : (tiling){.batches = sym_const(1),
                                     .rows = kernel->rows,
                                     .row_block = sym_const(RT_GPU_THREADS / team)};
    sym tasks = tile_locate(plan);
    for (int i = 0; i < count; i++) {
        const fused_stage *first = kernel->stages.items[i];
        if (i > 0)
            loop_synchronise(plan->lower.fn, LOOP_BARRIER);
        if (first->node->product)
            gpu_matmul_emit(plan, target, first->node->product);
        i += first->feeds_next;
        emit_pass(plan, first, kernel->stages.items[i], team);
    }
    return tasks;
}

/* Gives the kernel the parameters of runtime/abi.h. */
static void begin_block(lowering *lower, bool scratch_is_shared)
{
    loop_function *fn = lower->fn;
    fn->is_gpu_kernel = true;
    fn->library = gpu_library;
    loop_value *block = loop_coordinate(fn, LOOP_BLOCK);
    loop_value *bytes = loop_parameter(fn, DG_INT64);
    loop_value *start = loop_binary(fn, LOOP_MUL, block, bytes);
    loop_value *global = loop_address(fn, lower->scratch, DG_UINT8,
                                      loop_with_int(fn, LOOP_AND, start, -RT_GPU_ALIGNMENT));
    loop_value *fits = loop_with_int(fn, LOOP_LE, bytes, RT_GPU_SHARED_SCRATCH_BYTES);
    loop_value *shared = loop_shared(fn, 0);
    lower->scratch = scratch_is_shared ? shared : loop_select(fn, fits, shared, global);
    lower->task = loop_binary(fn, LOOP_ADD, lower->task, block);
}

static lowered_kernel *build(arena *owner, const gpu_target *target, const fused_graph *fused,
                             const fused_kernel *kernel, bool scratch_is_shared)
{
    schedule plan = {0};
    lower_begin(&plan.lower, owner, fused->graph->env, pass_kernel_kind(kernel));
    begin_block(&plan.lower, scratch_is_shared);
    const fused_stage *first = kernel->stages.items[0];
    if (fused_works_along_lines(first))
        return lower_finish(&plan.lower, gpu_lines_emit(&plan.lower, first));
    if (first->kind == STAGE_MAP && kernel->stages.count == 1 && !first->node->product)
        return lower_finish(&plan.lower, emit_map(&plan, first));
    return lower_finish(&plan.lower, emit_stages(&plan, target, kernel));
}

/* Shared memory is read faster by code that knows it as such. Whether the scratch always fits there
 * shows only once the kernel is built. */
lowered_kernel *gpu_schedule(arena *owner, const gpu_target *target, const fused_graph *fused,
                             const fused_kernel *kernel)
{
    lowered_kernel *built = build(owner, target, fused, kernel, true);
    if (sym_range_of(built->scratch_bytes).max > RT_GPU_SHARED_SCRATCH_BYTES)
        built = build(owner, target, fused, kernel, false);
    if (built->arguments.count > RT_GPU_MOST_ARGUMENTS)
        raise_at(kernel->stages.items[0]->node->ir->where, DG_ERROR_LIMIT,
                 "a GPU kernel takes at most %d arrays and sizes, and this one needs %d",
                 RT_GPU_MOST_ARGUMENTS, built->arguments.count);
    built->function->argument_count = built->arguments.count;
    return built;
}
