/* Modes change what ops do. Each thread has its own, and they nest: every `begin` that succeeds is
 * undone by one dg_mode_end. They own no tensors, which outlive them; but a symbolic size can be
 * used only inside a fake mode with its environment. */
#ifndef DIMGUARD_MODES_H
#define DIMGUARD_MODES_H

#include <dimguard/tensor.h>

/* Ends the mode that began last. */
DG_API dg_status dg_mode_end(void);

/* Turns the recording of ops for autograd on or off. A thread starts with it on. */
DG_API dg_status dg_grad_mode_begin(bool enabled);

/* Whether this thread records ops for autograd. */
DG_API bool dg_is_grad_enabled(void);

/* Inside, nothing is recorded and new tensors are inference tensors. Turning it on turns grad mode
 * off, and the other way round. */
DG_API dg_status dg_inference_mode_begin(bool enabled);

/* Whether this thread is in inference mode. */
DG_API bool dg_is_inference_mode(void);

/* Inside, each op on real tensors runs on fake ones too, and fails with DG_ERROR_CROSS_CHECK unless
 * the fake results match the real ones. */
DG_API dg_status dg_cross_check_begin(void);

/* The symbols of fake modes, and what is known about them. Many threads may use one. */
typedef struct dg_shape_env dg_shape_env;

/* A private environment, to pass in dg_fake_options. */
DG_API dg_status dg_shape_env_new(dg_shape_env **out);

/* Releases the caller's reference. The modes and fake tensors that use it keep it alive. */
DG_API void dg_shape_env_free(dg_shape_env *environment);

/* Zero is the default of every field but `size`. */
typedef struct dg_fake_options {
    size_t size;               /* sizeof(dg_fake_options) */
    bool refuse_real;          /* Ops refuse real tensors, which they would otherwise convert. */
    bool give_placeholders;    /* Reading a fake tensor gives zeros, and is no error. */
    dg_shape_env *environment; /* By default, the one that the process shares. */
} dg_fake_options;

/* Inside, ops and dg_tensor_new give fake tensors. `options` may be NULL. In a model that is being
 * traced, tensors are fake already and it changes nothing. */
DG_API dg_status dg_fake_mode_begin(const dg_fake_options *options);

/* Calls `body` in fake mode, in a scope of its own. Returns the first error that it met. */
DG_API dg_status dg_with_fake_mode(const dg_fake_options *options, void (*body)(void *user),
                                   void *user);

/* In fake mode: the fake tensor that stands for a real one. It has the same layout, and fake
 * tensors share a storage if their real ones do. A fake tensor is returned as it is. */
DG_API dg_tensor *dg_to_fake(dg_tensor *tensor);

/* In fake mode: a symbolic size in [min, max], whose name must be new to the environment. A branch
 * on it takes the side that `example` would, and that outcome is assumed from then on. */
DG_API dg_int dg_fake_dim(const char *name, int64_t min, int64_t max, int64_t example);

#endif
