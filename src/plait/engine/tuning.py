"""The constants that decide the speed of compilation and of compiled code, each with its reason."""

# --- Registers

# An array is small, and lives in registers, if it has this many elements or fewer, or if it is a
# matrix within the next two limits. Beyond them a loop is as fast, and compiles sooner.
LONGEST_SMALL_VECTOR = 12
LARGEST_SMALL_MATRIX = 36
LONGEST_SMALL_SIDE = 9

# Up to this size, unrolling an operation that has no `lower` rule beats calling Python back.
LARGEST_UNROLLED = 256

# A small array's elements share a SIMD vector if there are this many, or if each takes this much
# work.
FEWEST_PACKED_ELEMENTS = 4
WORK_WORTH_PACKING = 10

# A vector this long stays packed from load to store, also through loops and branches. A shorter one
# is often used element by element.
SHORTEST_ALWAYS_PACKED = 7

# Elementwise work on a small array that would take more code than this runs in a loop.
MOST_UNROLLED_WORK = 1500

# A sorting network's length grows with the square of the row's.
LONGEST_SORTING_NETWORK = 12

# A factorization's unrolled code grows with the cube of the order.
LARGEST_INLINE_FACTORIZATION = 8

# In elements. A matrix up to this size is factorized by generated loops. Alone it takes about as
# long as in LAPACK, and a stack of them runs in SIMD lanes.
LARGEST_LOOPED_MATRIX = 40 * 40

# Those loops run so many sums at once, which hides the latency of an addition.
SUMS_SIDE_BY_SIDE = 4

# --- Estimates of work, in scalar operations

# Stand-ins for what is not known while compiling.
ASSUMED_EXTENT = 1000
ASSUMED_WHILE_STEPS = 100
CALLBACK_WORK = 10_000

# One step of a search, and one division or square root, take about as long as so many additions.
WORK_PER_BISECTION = 6
WORK_PER_DIVISION = 10

# Iterating for eigenvalues takes this much for each element of even the smallest matrix.
ITERATION_WORK_PER_ELEMENT = 50

# Loops look for Ctrl-C after this much work, which keeps the looks to well under 1% of the time.
WORK_BETWEEN_POLLS = 1 << 18

# A copy of so few elements is not worth counting towards such a look.
LONGEST_UNCOUNTED_COPY = 1024

# `profile` times what is about twenty times longer than reading the clock twice.
WORK_WORTH_TIMING = 5000

# Code without a loop that touches fewer elements is over before the GIL would be released.
MOST_ELEMENTS_WITH_GIL = 4096

# An eager loop that runs so few equations in all takes far less time on NumPy than compiling would.
MOST_INTERPRETED_EQUATIONS = 100

# --- Compilation

# In instructions. LLVM's time for each instruction grows with the length of its function.
LONGEST_FUNCTION = 8000

# A longer function that has so few instructions for each call spends its time in those calls.
SHORTEST_GLUE = 300
MOST_INSTRUCTIONS_PER_CALL = 24

# A program with more loops side by side gives each a function, to keep its own function simple.
MOST_INLINED_LOOPS = 32

# A function with more heap blocks reserves and exchanges them by calls, which compile sooner.
MOST_INLINED_SLOTS = 32

# Constants with more elements are passed to the code, so other data can use the same cached code.
LARGEST_EMBEDDED = 256

# So many small inexact operations on constants cost less at run time than compiling them apart
# does.
MOST_LEFT_UNFOLDED = 64

# Code that occurs this often becomes a function. For fewer uses, a call saves too little to
# compile.
FEWEST_SHARED_USES = 3

# Runs of small operations are cut into segments between these lengths, to find those that repeat. A
# shorter one would not repay its call, and a longer one is less likely to recur.
SHORTEST_SEGMENT_WORK = 150
LONGEST_SEGMENT_WORK = 900

# A function such as `exp`, with at least this much work, is called once it has been written out so
# often.
FEWEST_SHARED_FORMULAS = 12
SHORTEST_SHARED_FORMULA = 25

# XLA's code is as fast as plait's for a program of JAX's with so few equations and no loop.
LONGEST_TRIVIAL_JAXPR = 20
# On arrays up to this size, such a program runs for microseconds, and XLA compiles it for 25 to
# 250 ms. plait takes it only because it compiles sooner, and has a cache.
MOST_ELEMENTS_OF_A_QUICK_JAXPR = 16_384
# Copying a donated array of fewer elements costs less than leaving its update to XLA.
FEWEST_WORTH_DONATING = 16_384

# --- Fusion

# An axis this short is unrolled inside the loop over a longer one, and gets no loop of its own.
SHORT_AXIS = 4

# Each consumer recomputes a chain of views or of functions of the position, up to this length.
DEEPEST_RECOMPUTATION = 12

# So much work for each element takes about as long as storing the element and loading it again.
MOST_RECOMPUTED_WORK = 12

# From this size on an array leaves the second-level cache, and storing it costs so many times more.
CACHED_BYTES = 1 << 19
COST_BEYOND_THE_CACHE = 3

# In elements. A smaller array stays in the first-level cache, however it is used.
SMALLEST_WORTH_REARRANGING = 4096

# In elements. On a smaller array, a loop saves too little by getting it in another order.
SMALLEST_WORTH_TRANSPOSING = 256

# A shifted array is read in place, and its ends are computed apart, if it has this many rows or
# more, and the ends this many or fewer. The ends lengthen the code, so the operations must be few.
SHORTEST_SHIFTED_AXIS = 256
LONGEST_END = 6
MOST_SHIFTED_OPERATIONS = 150

# In equations. A slice or a shift is moved up a chain of operations at most so far, and the array
# there is stored. That bounds the compiler's recursion, and costs little beside so much work.
LONGEST_SHIFTED_CHAIN = 64

# A slice looks through so many nested concatenations for the one array that holds it. An array
# that Python extends step by step has as many as steps.
DEEPEST_SPLIT_JOIN = 8

# In equations. An update in place waits so long for a read of the old array, which bounds the
# search.
LONGEST_DELAY = 300

# Work for each element that repays the memory of a separate loop, which can use SIMD lanes.
WORK_WORTH_A_LOOP = 30

# Operations that share no array gain little from one loop. If there are more, such as the updates
# of a model's parameters, each gets its own, and equal ones are compiled once.
MOST_UNRELATED_IN_A_LOOP = 4

# A loop over more arrays thrashes the cache, and takes LLVM quadratic time.
MOST_ARRAYS_IN_A_LOOP = 64

# Elementwise work on rows this short runs over the flat array, so that no SIMD lane idles.
LONGEST_FLATTENED_ROW = 128

# Work leaves a sequential loop of so many steps, if it repays storing the values that pass between.
FEWEST_STEPS_FOR_FISSION = 64
WORK_PER_PASSED_ELEMENT = 8

# Rows of a `roll` are read in place if they are long enough to hide the computed index.
SHORTEST_GATHERED_ROW = 32

# A running sum down columns goes row by row if a row fills a vector.
NARROWEST_RUNNING_ROW = 8

# A convolution with so few taps is a stencil. With more, the code would be too long.
MOST_UNROLLED_TAPS = 50

# The transpose of a window this narrow is written out, so that it fuses.
MOST_UNROLLED_WINDOW_TAPS = 4

# --- SIMD lanes

# In elements. Under `vmap`, a map whose arrays are all this small stays inside the map over
# examples.
LARGEST_IN_A_NESTED_MAP = 64

# A step with less work than the first number runs in so many registers at once, to hide latency.
REGISTERS_BY_WORK = ((10, 4), (150, 2))

# With more totals than this, those of several registers' lanes would not fit in the registers.
MOST_DOUBLED_TOTALS = 8

# From this length on, lanes look a small table up by a permutation, and not entry by entry.
SHORTEST_PERMUTED_TABLE = 5

# With more lanes, too much would be left over at the end of an axis that they do not divide.
MOST_UNEVEN_LANES = 16

# What is left over repeats some lanes if a step is heavy. A light step gets a second copy of its
# code for them, up to the next limit, and that copy is scalar for very few steps.
HEAVY_STEP_WORK = 60
MOST_WORK_COPIED = 600
MOST_SCALAR_STEPS = 2

# Up to this stride, one wide load and a shuffle beat a load for each lane.
WIDEST_SHUFFLED_STRIDE = 4

# Rows up to this long, without gaps between them, move in whole vectors.
LONGEST_INTERLEAVED_RUN = 6

# In elements. Each lane has a copy of an interleaved array, and a few such arrays should fit the
# second-level cache.
LARGEST_INTERLEAVED = 2048

# Fewer steps do not repay interleaving their arrays.
FEWEST_INTERLEAVED_STEPS = 4

# --- Threads

# A chunk of a loop should outlast the hand-over to another thread. Chunks depend on sizes alone, so
# that results do not depend on the number of threads.
WORK_PER_CHUNK = 60_000
MOST_CHUNKS = 64

# Threads must share this much work for each element that one of them then needs for itself.
WORK_PER_MOVED_ELEMENT = 40

# Each chunk but the first adds into arrays of its own, which must be worth clearing and merging.
WORK_PER_PRIVATE_ELEMENT = 24
MOST_PRIVATE_ELEMENTS = 1 << 23

# So many of the totals stay in the cache while all chunks add to them.
MERGED_AT_ONCE = 512

# Elements that take about as long to copy as a chunk takes.
COPIED_PER_TASK = 1 << 15

# A thread that has begun its share of the tasks is left this long to finish it, since moving a
# task's data to another core can take many times longer than the task.
PATIENCE_NANOSECONDS = 100_000

# An idle worker spins this long before it sleeps. Waking it takes about as long.
SPIN_NANOSECONDS = 300_000

# A caller that has waited so long for the last tasks sleeps between its looks at them.
NAP_AFTER_NANOSECONDS = 2_000_000

# OpenBLAS's threaded LU takes about 6 MB of stack. A new thread's default can be 0.5 MB.
WORKER_STACK_BYTES = 16 << 20

# Ctrl-C is seen this soon. Each look takes the GIL, which another thread may hold for milliseconds.
SIGNAL_NANOSECONDS = 50_000_000

# --- Memory

# In bytes. Freed blocks from this size on are kept, since fresh pages cost more than computing on
# them, up to the next limit in all. There is room for the parameters of a large model.
SMALLEST_KEPT_BLOCK = 1 << 16
MOST_KEPT_BLOCKS = 1024
MOST_KEPT_BYTES = 1 << 28

# In elements. Once eager code has made a larger array, C's allocator keeps so many freed bytes.
LARGEST_PLAIN_EAGER_ARRAY = 1 << 14
EAGER_KEPT_BYTES = 32 << 20

# NumPy asks for huge pages from the same size on.
SMALLEST_IN_HUGE_PAGES = 1 << 22

# In bytes. A smaller array lies in its function's scratch memory, and needs no call to allocate it.
LARGEST_SCRATCH_ARRAY = 1 << 16

# More scratch memory comes from the heap, since a user's thread may have a small stack.
LARGEST_STACK_FRAME = 1 << 16

# The caller allocates results up to this many bytes. A larger one keeps the block it was made in.
LARGEST_PREALLOCATED = 1 << 16

# An exported function keeps more than this in its caller's scratch memory, so that it runs on the
# small stack of a real-time thread. On the stack, LLVM can keep more of it in registers.
LARGEST_EXPORTED_FRAME = 1 << 10

# An exported function takes an array from the heap if its size varies, and might be more than this.
MOST_SCRATCH_FOR_THE_WORST_CASE = 1 << 28

# In elements. Copying such a carry back after each step is as quick as exchanging two blocks.
LARGEST_COPIED_CARRY = 256

# A row this short is copied without a loop.
LONGEST_UNROLLED_COPY = 8

# A transposition moves square tiles, whose rows are SIMD vectors.
TRANSPOSED_TILE = 8

# So many columns fill a cache line or two. A loop over columns transposes that many at a time.
COLUMNS_AT_ONCE = 16

# A result overwrites an operand only along rows this long, since their ends then run without lanes.
SHORTEST_OVERWRITTEN_ROW = 256

# --- Stencils over arrays that exceed the cache

# What a step on one band touches. A step that touches a few times more waits for memory.
BAND_BYTES = 8 << 20
FEWEST_BANDS = 3

# With less work, a step updates only a part of its array. With more, it does not wait for memory.
LEAST_TILED_WORK_PER_BYTE = 1 / 16
MOST_TILED_WORK_PER_BYTE = 2

# A round of steps copies the arrays in and out, which fewer steps do not repay.
FEWEST_TILED_STEPS = 6
MOST_TILED_STEPS = 50

# The rows that two bands both compute stay a small share of all.
ROWS_PER_HALO_ROW = 10

# --- Matrix products

# With a shorter side, or a complex product with less work, a fused loop beats a blocked product.
THINNEST_BLOCKED = 5
LEAST_BLAS_WORK = 1000

# A product with no longer side is a few tiles of registers, even if one of its matrices is small.
LONGEST_COMPACT_SIDE = 32

# A matrix times a vector runs in a fused loop if it is thinner or larger than this.
THINNEST_APPLIED = 16
LARGEST_APPLIED = 1 << 16

# From here on, the tuning of BLAS outweighs the cost of its separate threads.
SMALLEST_SIDE_FOR_BLAS = 1024

# A strip this deep stays in the first-level cache, and a block of these rows and columns in the
# second.
PRODUCT_DEPTH = 256
PRODUCT_ROWS = 288
PRODUCT_COLUMNS = 128

# In bytes. A larger factor exceeds the second-level cache. If it meets so few rows, reading it
# takes most of the time. It is then read just once, so many of its own rows at a time.
LARGEST_CACHED_FACTOR = 1 << 20
MOST_STREAMED_ROWS = 8
STREAMED_DEPTH = 8

# A task takes up to so many of its columns, which fill a few pages in each row.
STREAMED_COLUMNS = 1024

# A factor this thin is transposed, and the result too, so that the larger one need not be.
THICKEST_TRANSPOSED = 32

# So few vectors each meet the rows of a matrix as they lie in memory, in SIMD lanes along the sum.
MOST_DOTTED_VECTORS = 4

# A term that a mask picks out takes about as long as so many terms of a whole product.
TERMS_PER_PICKED_TERM = 64

# From this side on, computing half of `x @ x.T` saves more than mirroring it takes.
SMALLEST_SYMMETRIC_SIDE = 64

# A long sum into so few elements has too few blocks for the threads, so they share out its terms.
LARGEST_SPLIT_PRODUCT = PRODUCT_ROWS * PRODUCT_COLUMNS
TERMS_PER_PART = 2048

# In bytes. A larger product is cut along its outermost axis, so that the operations after it find
# each part in the cache. It must have so many parts, each with rows enough to repay packing.
LARGEST_UNCUT_PRODUCT = 1 << 20
FEWEST_PRODUCT_PARTS = 16
FEWEST_ROWS_OF_A_PART = 16

# Multiplications that repay copying the operands into panels, and waking the threads.
PRODUCT_WORTH_PACKING = 1 << 17
PRODUCT_WORTH_THREADS = 1 << 20

# Up to this order, a triangular solve is over before a call of BLAS would be.
LARGEST_SUBSTITUTED_ORDER = 96

# Multiplications that outlast the hand-over to another thread.
MIDSIZE_WORK_PER_TASK = 1 << 18

# --- Fourier transforms

# A longer transform is split in two, since its work memory would exceed the second-level cache.
LONGEST_WHOLE_FFT = 1 << 13

# From so many rows on, each gets a SIMD lane. Fewer are transformed one by one.
FEWEST_FFT_ROWS = 8

# A lone real row this long repays the passes that make it a complex one of half the length.
SHORTEST_HALVED_FFT = 1 << 12

# Columns are fetched into the cache so many batches before they are needed.
FFT_BATCHES_AHEAD = 2

# Rows and then columns on threads move half of the array between cores, which only a large one
# repays.
FFT_WORK_PER_TASK = 1 << 20

# --- Circuits

# In bytes. A block of a state stays in the second-level cache while a stage's gates act on it.
STATE_BLOCK_BYTES = 1 << 17
STAGE_ROWS, STAGE_ENTRIES = 256, 1024

# A block lies scattered over the state, which the processor cannot foresee.
PREFETCHED_VECTORS = 32

# A sweep that cannot undo its gates keeps a block for each row of a stage, so both are smaller.
STORED_STATE_BLOCK_BYTES = 1 << 15
STORED_STAGE_ROWS = 32

# In qubits. Up to here the SIMD lanes are different states; one more if a batch fills the lanes.
LARGEST_SMALL_STATE = 7

# In qubits, and in updates of an amplitude. Less is over before another thread has started.
SMALLEST_THREADED_STATE = 14
AMPLITUDES_WORTH_THREADS = 1 << 17

# Outside `jit`, small states get idle qubits and run on the code for large ones, so that one
# variant serves all. So many gates times states, or padded amplitudes, repay code of their own.
GATES_WORTH_A_VARIANT = 1 << 14
AMPLITUDES_WORTH_A_VARIANT = 1 << 18

# Outside `jit`, Pauli words on so few amplitudes in all are done on NumPy before a native call is.
# A call into NumPy costs as much as the second number of amplitudes.
AMPLITUDES_WORTH_A_ROUTINE, AMPLITUDES_PER_NUMPY_CALL = 3000, 1000

# A circuit of PennyLane's is compiled after so many runs, which take about as long as compiling.
RUNS_BEFORE_COMPILING_A_TAPE = 20

# In bytes. A larger final state is computed again for a gradient, since a cost function may run
# thousands of circuits before the first gradient is taken.
LARGEST_KEPT_FINAL_STATE = 1 << 20

# In bytes. The examples of a larger broadcast tape run one after another.
LARGEST_BATCH_OF_STATES = 1 << 26

# --- Sorting and searching

# A sweep over the row holds 2**n vectors in registers, for n stages of the sorting network. With
# three, long rows gain a tenth, short ones lose, and compiling takes three times as long.
SORTING_STAGES_AT_ONCE = 2

# A tile stays in the first-level cache, and the words of one task in the second.
SORTED_TILE_BYTES = 1 << 14
SORTED_PER_TASK = 1 << 16

# `top_k` takes its bound from the best of so many groups for each element that it is to find. With
# two, about 1.4 k elements pass the bound.
GROUPS_PER_SELECTED = 2

# Many searches in one table build a tree over it, whose nodes have so many elements. Building it
# reads most of the table, which fewer queries do not repay.
SEARCHED_AT_ONCE = 8
MOST_ELEMENTS_PER_QUERY = 64

# So many searches go down the tree together, and wait for memory at the same time.
SEARCHES_IN_FLIGHT = 256

# The nodes of a longer level of that tree are fetched before they are needed.
LONGEST_CACHED_LEVEL = 1 << 15

# A scatter of so many numbers by sorted indices combines each run of equal indices first. It looks
# at a block at a time, and at runs that have this length on average.
FEWEST_SCATTERED_IN_RUNS = 1000
RUNS_BLOCK = 256
SHORTEST_COMBINED_RUN = 3

# Most runs of a sparse matrix end within so many values, and then take no branch.
RUN_COMBINED_AT_ONCE = 16

# --- What reverse mode saves

# A product with this many multiplications, or a factorization of this order, is slower to recompute
# than to store.
PRODUCT_WORTH_SAVING = 1 << 10
ORDER_WORTH_SAVING = 12

# So many elements of a larger array are saved, so that the array need not be.
LARGEST_SAVED_READ = 64

# A journal also holds positions and old values, so the writes must be this much smaller than the
# array.
LEAST_SAVING_OF_A_JOURNAL = 4

# The default of `config.checkpoint_budget`, in bytes. The runtime keeps as much freed memory for
# reuse. More would come as fresh pages in each call, which cost about as much as recomputing.
CHECKPOINT_BUDGET = 256_000_000

# A length or size that is known only at run time is taken to be at most this. A loop that fits the
# budget even so is compiled without the code for checkpoints, which would double its compile time.
LARGEST_ASSUMED_SIZE = 1_000_000
# Light steps are quick to compile, and may be more: as many as have this many operations in all.
MOST_ASSUMED_OPERATIONS = 100_000_000
# If so many checkpoints fit, the code for a table of them is left out. That is over 10**8 steps.
MOST_ASSUMED_BLOCKS = 10_000

# More modest guesses at steps and sizes, for a second derivative and for a group of examples.
ASSUMED_SAVED_STEPS = 10_000
ASSUMED_DERIVED_SIZE = 100

# Whatever the budget. With c checkpoints, the times that a step runs grow as the root of degree
# c - 1 of the number of steps.
FEWEST_CHECKPOINTS = 6

# Each block of steps searches the table of checkpoints.
MOST_CHECKPOINTS = 1024

# What a block saves at least. That stays in the cache, and outweighs the block's overhead.
SMALLEST_BLOCK_BYTES = 1 << 18

# Examples that would save too much together run in groups. Each thread works on one.
GROUPS_WITHIN_BUDGET = 8
# Where the number of examples is not known. It fills SIMD lanes, and wastes little on a few.
LARGEST_GROUP_OF_UNKNOWN = 16

# A step that saves so many bytes has work for threads of its own. So a map over such loops runs
# them one after the other, and does not take a budget for each thread.
STEP_BYTES_FOR_THREADS = 1 << 18
