/* A program's entry point. bionic's loader has run the constructors by now; libc does the rest. */
int main(int argc, char **argv, char **environment);
void __libc_init(void *arguments, void (*unused)(void), __typeof__(main) *program, const void *arrays);

/* Where the lists of constructors and destructors are. Our programs have no destructor. */
static const void *const NO_ARRAYS[8];

__attribute__((used)) static void start_program(void *stack) { __libc_init(stack, 0, main, NO_ARRAYS); }

__asm__(".globl _start\n"
        "_start:\n"
        "    mov x29, #0\n"
        "    mov x30, #0\n"
        "    mov x0, sp\n"
        "    b start_program\n");
